log: {stdout: true, level: warn}
persistence:
  defaultStore: temporal
  visibilityStore: visibility
  numHistoryShards: 4
  datastores:
    temporal:
      sql: {pluginName: postgres12, databaseName: temporal, user: temporal, connectAddr: "$postgres", connectProtocol: tcp, maxConns: 10}
    visibility:
      sql: {pluginName: postgres12, databaseName: visibility, user: temporal, connectAddr: "$postgres", connectProtocol: tcp, maxConns: 4}
global:
  membership: {broadcastAddress: 127.0.0.1}
  tls:
    frontend:
      server: {certFile: "$cert", keyFile: "$key"}
      client: {serverName: 127.0.0.1, rootCaFiles: ["$ca"]}
services:
  frontend: {rpc: {grpcPort: $0, membershipPort: $1, bindOnLocalHost: true}}
  history: {rpc: {grpcPort: $2, membershipPort: $3, bindOnLocalHost: true}}
  matching: {rpc: {grpcPort: $4, membershipPort: $5, bindOnLocalHost: true}}
  worker: {rpc: {grpcPort: $6, membershipPort: $7, bindOnLocalHost: true}}
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: {enabled: true, initialFailoverVersion: 1, rpcAddress: "127.0.0.1:$0"}
