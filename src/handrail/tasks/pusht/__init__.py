"""Push-T: a LeRobot policy pushes a T-shaped block to a goal, among keep-out zones."""
