"""Tables of measured figures: their intervals, their files and their plot."""
