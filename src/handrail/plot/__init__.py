"""Pictures, videos and the 3-D view. Each loads its library only when used."""
