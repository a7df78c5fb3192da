# The program prints its own completions.
eval "$(agentsd completions bash)"
