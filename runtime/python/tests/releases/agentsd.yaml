# Every key, in several spellings. A key that is missing here fails a test.
schema_version: 1
supervision:
  ping_interval: 500ms
  ping_timeout: 1.5 s
  start_timeout: 1m30s
  drain_timeout: 2 minutes
  stable_after: 20
  backoff_max: 1h
  on_event: /usr/bin/logger --tag 'agentsd event'
drivers:
  weather:
    enabled: true
    required: true
    command: [python3, weather.py]
    settings: {units: metric, days: 3, places: [{name: "007", far: 0.5}]}
    agent: coder
    limits:
      memory: 512MiB
    sandbox: off
  audio:
    enabled: false
  memory:
    settings:
      postgres_url_env: DATABASE_URL
  network:
    settings:
      probe: example.org:443
agents:
  coder: &coder
    workspace: ~/src/app
    allow: [fs.*, memory.*, proc.run, weather.today]
    ask: [fs.delete]
    deny: [fs.consume]
    read: [/usr/share]
    write: [out]
    hide: [.env, "**/*.pem"]
    protect: [.git/hooks]
    hosts: [api.example.com, "*.example.org", "127.0.0.1:5432"]
    listen: [8080]
    scopes: [team]
    credentials:
      - host: api.example.com
        header: Authorization
        prefix: "Bearer "
        env: API_TOKEN
    limits:
      calls_per_second: 1000
      processes: 64
      memory: 4GiB
      max_file_bytes: 200000
    users: [root]
    sandbox: on
  reviewer:
    <<: *coder
    allow: []
    users: []
