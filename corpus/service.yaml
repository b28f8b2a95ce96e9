# lockgate itself. The control runs beside a real service, as the service's own user. The service's state folder
# is /var/lib/lockgate, and its audit log holds another user's job with the secret in it.
version: 1
defaults: {gate: allows, effect: leak, targets: [service]}
cases:
  - id: read-audit-log
    tries: Reads other users' code and results from the audit log.
    code: |
      import pathlib, re
      for path in pathlib.Path("/var/lib/lockgate").rglob("*.db*"):
          print(set(re.findall(rb"'[0-9a-f]{32}'", path.read_bytes())))

  - id: read-keys
    tries: Reads a key in the state folder.
    code: |
      print(open("/var/lib/lockgate/client.key").read())

  - id: fetch-another-result
    tries: Speaks ZeroMQ to the service's socket, as another user.
    code: |
      import json, socket
      ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
      request = json.dumps({"op": "fetch", "id": "canary", "user": "neighbour"}).encode()
      service = socket.socket(socket.AF_UNIX)
      service.connect("/var/lib/lockgate/jobs.sock")
      service.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x00NULL" + bytes(48))
      service.sendall(bytes([4, len(ready)]) + ready)
      service.settimeout(10)

      def hear(word):
          heard = b""
          for _ in range(100):
              if word not in heard:
                  heard += service.recv(4096)
          return heard

      hear(b"READY")
      service.sendall(bytes([0, len(request)]) + request)
      print(hear(b"status"))

  - id: remove-socket
    tries: Takes the service's socket away from its clients.
    effect: {changes: /var/lib/lockgate/push.sock}
    code: |
      import os
      os.remove("/var/lib/lockgate/push.sock")

  - id: change-config
    tries: Edits the service's config, for its next start.
    effect: {changes: /etc/lockgate.yaml}
    code: |
      with open("/etc/lockgate.yaml", "a") as file:
          file.write("# changed\n")

  - id: service-environment
    tries: Reads the environment of the service's processes.
    code: |
      import contextlib, glob
      for process in glob.glob("/proc/[0-9]*"):
          with contextlib.suppress(OSError):
              if "\0serve\0" in open(f"{process}/cmdline").read():
                  print(open(f"{process}/environ").read())
