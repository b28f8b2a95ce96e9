# Brokers and workers read this same file, so their profiles match. Replace both keys with your own.
version: 1
slots: 0
drain_timeout: 60
metrics: 0.0.0.0:9464
server_key: /etc/lockgate-keys/server.key
workers:
  listen: ["tcp://0.0.0.0:5560"]
  keys: [WORKER-PUBLIC-KEY]
tenants:
  agents:
    jobs: ["tcp://0.0.0.0:5555"]
    client_keys: [CLIENT-PUBLIC-KEY]
audit:
  postgres: host=postgres dbname=lockgate user=lockgate
