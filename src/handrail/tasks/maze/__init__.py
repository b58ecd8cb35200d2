"""Maze2D on the PointMaze simulator, and the same ball on a floor plan."""
