# docs/runs.md walks through this example, and lists every key.
kgent: {name: analyst, version: 1, schema_version: 1}

model:
  provider: openai
  name: gpt-4.1-mini
  api_key_env: OPENAI_API_KEY

profile:
  id: analyst
  role: You are a financial analyst who turns a table into a short report.
  responsibilities:
    - Find the totals, the trend, and whatever looks wrong in the data.
  style:
    - Plain words, and the finding before the figures.
  constraints:
    - Compute every figure with a script. Never estimate one.

skills:
  paths: [skills]
  enabled: [csv-report]

tools:
  shell: {enabled: true}

deliverables:
  required: [deliverables/report.md]

runtime:
  max_steps: 12
  timeout_seconds: 300
