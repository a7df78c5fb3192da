#compdef agentsd
# The program prints its own completions, as a function that takes this one's place.
unfunction _agentsd
eval "$(agentsd completions zsh)" && _agentsd "$@"
