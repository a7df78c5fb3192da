# The program prints its own completions.
agentsd completions fish | source
