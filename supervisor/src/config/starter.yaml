# The configuration of agentsd. Every key is optional.
# After an edit, run `agentsd config check` and then `agentsd reload`.
# Relative paths start at this file's folder, and ~ is the home folder.

schema_version: 1

# Who may make which calls, and on what. `agentsd syscalls` lists the calls.
# A call that is not named here is denied.
agents:
  default:
    allow: [fs.*, memory.*, timer.*, display.*, input.text, input.key]
    deny: [fs.delete, fs.consume]         # deny beats ask beats allow
    # ask: [fs.rename]                    # each call waits for `agentsd approvals allow`
    # workspace: ~/src/app                # to read and write; default: a folder of its own
    # read: [/usr/share/doc]              # more folders to read
    # write: [/srv/out]                   # more folders to read and write
    # hide: [.env, "**/*.pem"]            # in those folders, yet not to be seen
    # protect: [.git/hooks, .git/config, .git/commondir]  # there, yet not to be changed (the default)
    # hosts: ["*.example.org"]            # where network.* and its commands may connect
    # listen: [8080]                      # ports that it may listen on
    # credentials: [{host: api.example.org, header: Authorization, prefix: "Bearer ", env: API_TOKEN}]
    # limits: {calls_per_second: 1000, processes: 64, memory: 4GiB, max_file_bytes: 64MiB}
    # sandbox: on                         # off runs its commands unconfined
    # scopes: [team]                      # memory that it shares with other agents
    # users: [1000]                       # local users, by name or id, who need no token

# The built-in drivers need no entry: audio, display, fs, hid, input, memory, network, proc and timer.
# Any other name is a plugin.
drivers:
  # timer: {enabled: false}
  # fs: {command: [/opt/patched/agentsd-fs], limits: {memory: 512MiB}}
  # weather: {command: [python3, weather.py], settings: {units: metric}}

# How drivers are watched. These are the defaults.
supervision:
  # ping_interval: 1s
  # ping_timeout: 3s      # a driver that takes longer to answer a ping is hung
  # start_timeout: 10s
  # drain_timeout: 10s    # the time that a replaced driver gets to finish its calls
  # stable_after: 10s     # a death sooner than this backs off, or rolls a replacement back
  # backoff_max: 30s
  # on_event: null        # a command that gets each notable event as JSON on its input
