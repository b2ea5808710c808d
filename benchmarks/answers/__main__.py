"""Kept bare, since the model's code runs in this module's namespace. See `command`."""

from benchmarks.answers.command import main

if __name__ == "__main__":
    main()
