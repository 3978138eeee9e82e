#!/bin/sh
# Plays GitHub for a running lullwake dev: one repository, with pull request 7.
set -eu

dev=$(cd "${LULLWAKE_DIR:-$HOME/.lullwake}" && pwd)
url=$(jq -r .httpUrl "$dev/connection.json")
secret=$(cat "$(dirname "$0")/webhook.secret")
repository=$dev/pr-agent-repository

in_repository() {
  git -C "$repository" -c user.name=example -c user.email=example@example.com -c commit.gpgSign=false "$@"
}

# deliver EVENT PAYLOAD
deliver() {
  signature=$(printf '%s' "$2" | openssl dgst -sha256 -hmac "$secret" | sed 's/.* //')
  curl --silent --show-error --fail-with-body --noproxy '*' "$url/v1/hooks/github" --data-binary "$2" \
    -H 'Content-Type: application/json' -H "X-GitHub-Event: $1" -H "X-Hub-Signature-256: sha256=$signature"
}

if [ ! -d "$repository" ]; then
  git -c init.defaultBranch=main init --quiet "$repository"
  in_repository commit --quiet --allow-empty -m Start
  in_repository update-ref refs/pull/7/head HEAD
fi

case "${1:-} $#" in
'push 2')
  in_repository checkout --quiet --detach refs/pull/7/head
  date >> "$repository/$2"
  in_repository add -- "$2"
  in_repository commit --quiet -m "Change $2"
  in_repository update-ref refs/pull/7/head HEAD
  in_repository checkout --quiet main
  ;;
'comment 2')
  deliver issue_comment "$(jq -nc --arg body "$2" --arg repository "$repository" '{
    action: "created", repository: {id: 1, clone_url: $repository}, sender: {type: "User"},
    issue: {number: 7, state: "open", pull_request: {}},
    comment: {id: (now * 1e6 | floor), body: $body, author_association: "OWNER"}}')"
  ;;
'close 1')
  deliver pull_request "$(jq -nc '{
    action: "closed", repository: {id: 1}, number: 7, pull_request: {closed_at: (now | todate)}}')"
  ;;
*)
  echo "Usage: $0 push FILE | comment TEXT | close" >&2
  exit 2
  ;;
esac
