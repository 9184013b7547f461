version: 0.1
http:
  addr: 10.99.0.1:443
  tls: {certificate: /run/node/certificate, key: /run/node/key}
storage:
  filesystem: {rootdirectory: /var/lib/registry}
