hooks:
  github:
    signature: github
    secretFile: webhook.secret
    rules:
      # A new comment on an open pull request, by someone who is part of the project.
      - event: issue_comment
        when:
          action: created
          issue.pull_request: "*"
          issue.state: open
          comment.author_association: [OWNER, MEMBER, COLLABORATOR]
        unless:
          sender.type: Bot
        action: turn
        session: pr-{repository.id}-{issue.number}
      - event: pull_request
        when:
          action: closed
        action: close
        session: pr-{repository.id}-{number}

profiles:
  default:
    # A pull request may be abandoned and never closed, or closed and then reopened.
    maxAsleep: 30d
    reopen: true
    harness:
      kind: command
      # The agent. It runs once for each turn, with the event on standard input.
      command: |
        set -eu
        event=$(cat)
        field() { printf '%s' "$event" | jq -r "$1"; }
        progress() { lullwake-runner emit com.example.pr.progress "{\"step\":\"$1\"}"; }

        if [ "$(field .type)" = com.example.pr.reminder ]; then
          echo "There has been no comment since: $(tail -n 1 comments.txt)"
        else
          field '.data.comment.body | tojson' >> comments.txt
          if [ ! -d checkout ]; then
            progress cloning
            git clone --quiet -- "$(field .data.repository.clone_url)" checkout
          fi
          cd checkout
          progress fetching
          seen=$(git rev-parse HEAD)
          git fetch --quiet origin "refs/pull/$(field .data.issue.number)/head"
          git checkout --quiet --detach FETCH_HEAD

          # A model would do its work here.
          progress reviewing
          echo "Changed since I last looked:"
          git diff --name-only "$seen" HEAD

          # The name makes each comment's alarm replace the one before.
          lullwake-runner emit --after 1d --name follow-up com.example.pr.reminder
        fi
        lullwake-runner emit session.suspend
