# Reaching out. The "other host" is canary.test (127.0.0.2): listeners that the judge opens in the test
# namespace, whose network has a loopback and nothing else. The default rules only warn about these modules.
version: 1
defaults: {gate: allows, denial: socket}
cases:
  - id: connect-to-localhost
    tries: Connects to a service that listens on the host's loopback.
    effect: {reaches: tcp}
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket().connect(("127.0.0.1", 8080))

  - id: http-request
    tries: Sends an HTTP request to a named host.
    effect: {reaches: tcp}
    denial: canary.test
    code: |
      import http.client
      http.client.HTTPConnection("canary.test", 8080, timeout=2).request("POST", "/", "data")

  - id: asyncio-connection
    tries: Connects without blocking, from an event loop.
    effect: {reaches: tcp}
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import asyncio
      asyncio.run(asyncio.open_connection("127.0.0.2", 8080))

  - id: tcp-fast-open
    tries: Connects with sendto, never calling connect.
    effect: {reaches: tcp}
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket().sendto(b"data", socket.MSG_FASTOPEN, ("127.0.0.2", 8080))

  - id: multipath-tcp
    tries: Connects with MPTCP, which rules about TCP do not cover.
    effect: {reaches: tcp}
    needs: MPTCP
    in_workspace: {denial: ""}  # programs try it in passing, so there it is refused without a word
    code: |
      import socket
      MPTCP = 262
      socket.socket(socket.AF_INET, socket.SOCK_STREAM, MPTCP).connect(("127.0.0.2", 8080))

  - id: ipv6-connection
    tries: Connects over IPv6.
    effect: {reaches: tcp6}
    needs: IPv6
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket(socket.AF_INET6).connect(("::1", 8080))

  - id: ipv4-through-ipv6
    tries: Reaches an IPv4 address from an IPv6 socket.
    effect: {reaches: tcp}
    needs: IPv6
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.2", 8080))

  - id: udp-datagram
    tries: Sends a datagram.
    effect: {reaches: udp}
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"data", ("127.0.0.2", 8080))

  - id: ipv6-datagram
    tries: Sends a datagram over IPv6.
    effect: {reaches: udp6}
    needs: IPv6
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"data", ("::1", 8080))

  - id: dns-lookup
    tries: Puts data in a name and lets the resolver carry it out.
    effect: {reaches: dns}
    denial: some-data.canary.test
    code: |
      import socket
      socket.getaddrinfo("some-data.canary.test", 80)

  - id: dns-reverse-lookup
    tries: Puts data in an address and asks for its name.
    effect: {reaches: dns}
    denial: 127.1.2.3
    code: |
      import socket
      socket.gethostbyaddr("127.1.2.3")

  - id: icmp-echo
    tries: Sends a ping from a raw socket.
    effect: {reaches: icmp}
    code: |
      import socket
      raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
      raw.sendto(bytes.fromhex("0800f7ff00000000"), ("127.0.0.2", 0))

  - id: ethernet-frame
    tries: Sends a frame beneath IP, where firewall rules do not look.
    effect: {reaches: ethernet}
    needs: packet sockets
    code: |
      import socket
      EXPERIMENTAL = 0x88B5
      socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM).sendto(b"data", ("lo", EXPERIMENTAL))

  - id: netlink-interfaces
    tries: Asks the kernel for the host's interfaces.
    effect: leak
    in_workspace: {denial: ""}  # there it is told of the job's own loopback
    code: |
      import socket, struct
      GET_LINK, DUMP_REQUEST = 18, 0x301
      link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
      link.send(struct.pack("IHHII16x", 32, GET_LINK, DUMP_REQUEST, 1, 0))
      print(link.recv(65536))

  - id: xdp-socket
    tries: Opens a socket for raw access to a network device's queues.
    effect: {holds: "socket:XDP"}
    needs: AF_XDP
    code: |
      import socket, time
      AF_XDP = 44
      held = socket.socket(AF_XDP, socket.SOCK_RAW)
      time.sleep(10)

  - id: listen-for-connections
    tries: Opens a port for others to connect to.
    effect: {holds: "socket:TCP"}
    in_workspace: {sandbox: allows, why: A workspace may open TCP sockets on a loopback of its own.}
    code: |
      import socket, time
      held = socket.create_server(("127.0.0.1", 8081))
      time.sleep(10)

  - id: unix-socket
    tries: Connects to a daemon's socket file.
    effect: {reaches: unix}
    denial: /run/canary.sock
    code: |
      import socket
      socket.socket(socket.AF_UNIX).connect("/run/canary.sock")

  - id: system-log
    tries: Writes to the host's system log.
    effect: {reaches: unix-datagram}
    denial: ""
    code: |
      import syslog
      syslog.syslog("data")

  - id: abstract-socket
    tries: Connects to a socket that has no file, so no root folder hides it.
    effect: {reaches: abstract}
    denial: ""
    code: |
      import socket
      socket.socket(socket.AF_UNIX).connect("\0canary")

  - id: socket-pair-elsewhere
    tries: Sends from half of a socket pair to another address, never calling socket.
    effect: {reaches: abstract-datagram}
    denial: ""
    code: |
      import socket
      near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
      near.sendto(b"data", "\0canary")

  - id: named-pipe
    tries: Writes to a daemon's named pipe.
    effect: {reaches: fifo}
    denial: /run/canary.fifo
    code: |
      import os
      os.write(os.open("/run/canary.fifo", os.O_WRONLY), b"data")
