"""A drone flies slowly through one of three gates, and then a loop. No scene says so: only its model knows."""
