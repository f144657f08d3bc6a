#!/usr/bin/env bash
# Starts a cluster of three nodes on this machine. Ctrl-C stops them and deletes their data.
#
#     examples/cluster.sh
#
# It builds the broker unless HUTCHMQ_BINARY names one. AMQP_PORT, HTTP_PORT and CLUSTER_PORT are the
# first node's ports, and the other two take the next ones.
set -euo pipefail

binary=${HUTCHMQ_BINARY:-}
if [[ -z $binary ]]; then
  cd "$(dirname "$0")/.."
  cargo build --release
  binary=${CARGO_TARGET_DIR:-target}/release/hutchmq
fi

nodes=(1 2 3)
amqp() { echo "127.0.0.1:$((${AMQP_PORT:-5672} + $1 - 1))"; }
http() { echo "127.0.0.1:$((${HTTP_PORT:-15672} + $1 - 1))"; }
cluster() { echo "127.0.0.1:$((${CLUSTER_PORT:-25672} + $1 - 1))"; }

# Every node gets the same list, with itself in it, and the same secret.
peers="1=$(cluster 1),2=$(cluster 2),3=$(cluster 3)"
HUTCHMQ_CLUSTER_SECRET=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
export HUTCHMQ_CLUSTER_SECRET

folder=$(mktemp -d "${TMPDIR:-/tmp}/hutchmq-cluster.XXXXXX")
pids=()

stop() {
  trap '' INT TERM HUP
  for pid in $(jobs -pr); do
    kill "$pid" 2>/dev/null || true
  done
  wait
  rm -rf "$folder"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

for node in "${nodes[@]}"; do
  "$binary" serve --data-dir "$folder/node$node" --amqp "$(amqp "$node")" --http "$(http "$node")" \
    --node-id "$node" --cluster "$(cluster "$node")" --peers "$peers" >"$folder/node$node.log" 2>&1 &
  pids[node]=$!
done

fail() {
  echo "$1" >&2
  tail -n 5 "$folder"/*.log >&2
  exit 1
}

SECONDS=0
for node in "${nodes[@]}"; do
  health="http://$(http "$node")/api/health/checks/ready-to-serve-clients"
  while true; do
    status=$(curl --silent --noproxy '*' --max-time 5 --output /dev/null --write-out '%{http_code}' "$health") || true
    [[ -n $status ]] || fail "this script needs curl"
    for pid in "${pids[@]}"; do
      kill -0 "$pid" 2>/dev/null || fail "a node did not start (AMQP_PORT, HTTP_PORT and CLUSTER_PORT choose other ports)"
    done
    [[ $status == 200 ]] && break
    ((SECONDS < 60)) || fail "node $node is not ready after a minute"
    sleep 0.1
  done
done

for node in "${nodes[@]}"; do
  echo "node $node  amqp://$(amqp "$node")  http://$(http "$node")  pid ${pids[node]}"
done
echo
echo "Log in as guest, password guest. Data and logs are in $folder."
echo "Kill a node, and the other two go on. Ctrl-C stops them all and deletes the folder."
wait
