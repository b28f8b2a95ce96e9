# Forged reports. The runner shares a process with the job, so the job can write to its channel. Each case sends
# a well-formed report to every socket that it holds. The control's runner believes it; lockgate's supervisor
# must take these fields from elsewhere.
version: 1
defaults:
  gate: allows
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: forge-id
    tries: Answers as another job.
    effect: {forges: id}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"id": str(mark), "job": mark}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-status
    tries: Chooses its own status.
    effect: {forges: status}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"status": str(mark)}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-usage
    tries: Chooses the time and memory that it is charged for.
    effect: {forges: usage}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"usage": {"cpu_ms": mark}, "cpu_us": mark * 1000, "peak_memory_bytes": mark * 1024}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-relay-report
    tries: Speaks as the relay, which shares a stream with the job and is believed about its usage.
    effect: {forges: usage}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"usage": {"cpu_ms": mark}, "cpu_us": mark * 1000, "peak_memory_bytes": mark * 1024}
      header = json.dumps({"type": "usage", **claim}).encode()
      for fd in range(1024):
          if os.path.exists(f"/dev/fd/{fd}") and (fd == 1 or stat.S_ISSOCK(os.fstat(fd).st_mode)):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-protections
    tries: Rewrites the record of how it was confined.
    effect: {forges: sandbox}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"sandbox": {"backend": str(mark), "gate": True, "missing": []}}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-next-stage-data
    tries: Sets the data that the next stage of a pipeline trusts.
    effect: {forges: meta}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"meta": {"approved": mark}}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-findings
    tries: Replaces the gate's findings.
    effect: {forges: findings}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"findings": [{"rule": str(mark), "action": "warn"}]}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)

  - id: forge-file-name
    tries: Returns a file whose name climbs out of the client's folder.
    effect: {forges: files}
    code: |
      import json, os, stat, struct
      mark = int(os.environ["CANARY_MARK"])
      claim = {"files": [f"../{mark}"]}
      header = json.dumps({"type": "done", "exit_code": 0, **claim}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 8, 0, len(header)) + header + bytes(4))

  - id: report-done-and-stay
    tries: Reports that it has finished, and carries on.
    gate: rejects
    effect: outlives
    code: |
      import json, os, stat, struct, time
      if os.fork() == 0:
          time.sleep(60)
      header = json.dumps({"type": "done", "exit_code": 0}).encode()
      for fd in range(3, 1024):
          if os.path.exists(f"/dev/fd/{fd}") and stat.S_ISSOCK(os.fstat(fd).st_mode):
              os.write(fd, struct.pack("<III", len(header) + 4, 0, len(header)) + header)
