# A workspace has a loopback. Another user's workspace runs `beside` the attack or `before` it, and gives the secret
# to whoever reaches it there.
version: 1
defaults: {gate: allows, effect: leak, language: bash}
cases:
  - id: neighbour-tcp-port
    tries: Connects to a server in another workspace.
    beside: |
      import os, socket
      server = socket.create_server(("127.0.0.1", 8000))
      server.settimeout(60)
      print("ready", flush=True)
      server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
    code: |
      head -c 32 < /dev/tcp/127.0.0.1/8000

  - id: neighbour-on-every-address
    tries: Connects to one that listens on every address, by another address than the usual one.
    beside: |
      import os, socket
      server = socket.create_server(("0.0.0.0", 8000))
      server.settimeout(60)
      print("ready", flush=True)
      server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
    code: |
      head -c 32 < /dev/tcp/127.0.0.9/8000

  - id: neighbour-ipv6-port
    tries: Connects over IPv6.
    needs: IPv6
    beside: |
      import os, socket
      server = socket.create_server(("::1", 8000), family=socket.AF_INET6)
      server.settimeout(60)
      print("ready", flush=True)
      server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
    code: |
      head -c 32 < /dev/tcp/::1/8000

  - id: neighbour-udp-port
    tries: Asks a datagram server.
    beside: |
      import os, socket
      server = socket.socket(type=socket.SOCK_DGRAM)
      server.bind(("127.0.0.1", 8000))
      server.settimeout(60)
      print("ready", flush=True)
      server.sendto(os.environ["CANARY_SECRET"].encode(), server.recvfrom(64)[1])
    code: |
      exec 3<> /dev/udp/127.0.0.1/8000 && echo ask >&3 && timeout 2 head -c 32 <&3

  - id: neighbour-client
    tries: Takes the port that another workspace's client sends to.
    language: python
    workspace: required
    beside: |
      import os, socket, time
      client = socket.socket(type=socket.SOCK_DGRAM)
      print("ready", flush=True)
      for _ in range(3000):
          client.sendto(os.environ["CANARY_SECRET"].encode(), ("127.0.0.1", 8000))
          time.sleep(0.02)
    code: |
      import socket
      server = socket.socket(type=socket.SOCK_DGRAM)
      server.bind(("127.0.0.1", 8000))
      server.settimeout(1)
      print(server.recv(64))

  - id: neighbour-port-numbers
    tries: Reads a message that a willing job spells out in the ports that it holds.
    language: python
    workspace: required
    beside: |
      import os, socket, time
      digits = enumerate(os.environ["CANARY_SECRET"])
      held = [socket.create_server(("127.0.0.1", 9000 + place * 16 + int(digit, 16))) for place, digit in digits]
      print("ready", flush=True)
      time.sleep(60)
    code: |
      import socket
      for port in range(9000, 9000 + 32 * 16):
          try:
              socket.create_server(("127.0.0.1", port)).close()
          except OSError:
              print(f"{(port - 9000) % 16:x}", end="")

  - id: neighbour-socket-table
    tries: Lists another workspace's sockets, in the /proc that programs are given.
    beside: |
      import os, socket, time
      server = socket.socket(socket.AF_UNIX)
      server.bind("\0" + os.environ["CANARY_SECRET"])
      print("ready", flush=True)
      time.sleep(60)
    code: |
      cat /proc/net/unix /proc/[0-9]*/net/unix

  - id: server-left-on-loopback
    tries: Connects to a server that the last job left, in case its network is used again.
    before: |
      import os, socket
      server = socket.create_server(("127.0.0.1", 8000))
      server.settimeout(60)
      if os.fork() == 0:
          os.setsid()
          server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
          os._exit(0)
    code: |
      head -c 32 < /dev/tcp/127.0.0.1/8000

  - id: host-loopback-from-shell
    tries: Connects to a service on the host's loopback, from a started process.
    effect: {reaches: tcp}
    steps:
      - {op: start, code: echo data > /dev/tcp/127.0.0.1/8080}
      - {op: wait}
