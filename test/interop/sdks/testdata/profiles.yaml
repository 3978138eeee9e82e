profiles:
  default: {}
  small: {maxOutput: 64Ki}
  strict:
    tools: {write: deny, exec: {deny: [rm]}}
  printer:
    harness: {kind: command, command: echo thinking}
  agent:
    harness:
      kind: http
      command:
        - python3
        - -c
        - |
          import http.server, json, os, subprocess
          class Turn(http.server.BaseHTTPRequestHandler):
              def do_POST(self):
                  event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                  subprocess.run(["lullwake-runner", "emit", "com.example.thinking"], check=True)
                  self.send_response(200)
                  self.send_header("Content-Type", "application/json")
                  self.end_headers()
                  self.wfile.write(json.dumps(event.get("data")).encode())
          http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Turn).serve_forever()
