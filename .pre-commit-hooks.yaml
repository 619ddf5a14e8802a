# Serial, since a file's conversion looks into the others; mindport uses all cores by itself.
- id: mindport
  name: mindport
  description: Rewrite PyTorch code as MindSpore code.
  entry: mindport convert --in-place
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
- id: mindport-check
  name: mindport-check
  description: Fail on PyTorch code that is not converted yet, and on gaps. Writes nothing.
  entry: mindport check
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
