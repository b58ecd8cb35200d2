"""The trajectory optimiser, its first guesses, and retiming. Nothing here makes a verdict."""
