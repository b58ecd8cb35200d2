"""`python -m handrail`, which is how `torchrun -m` starts it."""

from handrail.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
