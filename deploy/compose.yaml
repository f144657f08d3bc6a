# Three nodes on one machine. docs/install.md says how to start them.
name: hutchmq

x-node: &node
  build: ..
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]

x-settings: &settings
  HUTCHMQ_CLUSTER: 0.0.0.0:25672
  HUTCHMQ_PEERS: 1=node1:25672,2=node2:25672,3=node3:25672
  HUTCHMQ_CLUSTER_SECRET: ${HUTCHMQ_CLUSTER_SECRET:?make one with openssl rand -hex 32}
  HUTCHMQ_DEFAULT_USER: admin
  HUTCHMQ_DEFAULT_PASS: ${HUTCHMQ_DEFAULT_PASS:?choose a password for admin}

services:
  node1:
    <<: *node
    environment: { <<: *settings, HUTCHMQ_NODE_ID: "1" }
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["node1:/var/lib/hutchmq"]
  node2:
    <<: *node
    environment: { <<: *settings, HUTCHMQ_NODE_ID: "2" }
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["node2:/var/lib/hutchmq"]
  node3:
    <<: *node
    environment: { <<: *settings, HUTCHMQ_NODE_ID: "3" }
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["node3:/var/lib/hutchmq"]

volumes:
  node1:
  node2:
  node3:
