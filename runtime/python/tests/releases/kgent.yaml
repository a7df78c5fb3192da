# Every key. A key that is missing here fails a test.
kgent:
  name: analyst
  version: 2
  schema_version: 1
model:
  provider: ollama
  name: some-model
  api_key_env: MODEL_KEY
  base_url: http://127.0.0.1:1/v1
profile:
  id: ada
  role: Financial analyst
  responsibilities: [Find the totals.]
  style: [Plain words.]
  constraints: [Never estimate.]
skills:
  paths: [skills]
  enabled: [report]
tools:
  filesystem:
    enabled: true
    write: true
    delete: false
    max_file_bytes: 100000
  shell:
    enabled: true
memory:
  enabled: true
  provider: local
  write_mode: candidate
  scopes: [team]
workspace:
  sandbox: work
deliverables:
  required: [deliverables/report.md]
runtime:
  stream: false
  max_steps: 12
  timeout_seconds: 300
