"""An SO-101 with soft servos in MuJoCo, beside a table and a box."""
