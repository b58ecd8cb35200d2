"""The forms that a robot's actions take, each as a map to the positions that a safety filter checks, and back."""
