asyncapi: 3.0.0
info:
  title: Lullwake
  version: 0.1.0
  description: |
    Publish a CloudEvent to a session's subject: its sandbox is created or resumed, the work runs
    once, and the answer comes back as a CloudEvent. Operations are named from Lullwake's side.

    Events are shown in structured mode; input may also be sent in binary mode. Clients ignore
    types, fields and values that they do not know. docs/events.md has the rules for order,
    duplicates and limits.
  license:
    name: Apache-2.0
defaultContentType: application/cloudevents+json

channels:
  in:
    address: lullwake.in.{tenant}.{session}
    description: Events for a session, in the stream LULLWAKE_IN.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      sessionOpen: {$ref: '#/components/messages/sessionOpen'}
      sessionWake: {$ref: '#/components/messages/sessionWake'}
      sessionSuspend: {$ref: '#/components/messages/sessionSuspend'}
      sessionClose: {$ref: '#/components/messages/sessionClose'}
      sessionPurge: {$ref: '#/components/messages/sessionPurge'}
      exec: {$ref: '#/components/messages/exec'}
      cancel: {$ref: '#/components/messages/cancel'}
      processInput: {$ref: '#/components/messages/processInput'}
      processSignal: {$ref: '#/components/messages/processSignal'}
      processList: {$ref: '#/components/messages/processList'}
      fileWrite: {$ref: '#/components/messages/fileWrite'}
      fileRead: {$ref: '#/components/messages/fileRead'}
      fileEdit: {$ref: '#/components/messages/fileEdit'}
      fileList: {$ref: '#/components/messages/fileList'}
      fileRemove: {$ref: '#/components/messages/fileRemove'}
      fileStat: {$ref: '#/components/messages/fileStat'}
      fileMkdir: {$ref: '#/components/messages/fileMkdir'}
      fileMove: {$ref: '#/components/messages/fileMove'}
      fileWatch: {$ref: '#/components/messages/fileWatch'}
      codeRun: {$ref: '#/components/messages/codeRun'}
      codeEnd: {$ref: '#/components/messages/codeEnd'}
      prompt: {$ref: '#/components/messages/prompt'}
      snapshotCreate: {$ref: '#/components/messages/snapshotCreate'}
      snapshotRestore: {$ref: '#/components/messages/snapshotRestore'}
      activity: {$ref: '#/components/messages/activity'}
  control:
    address: lullwake.ctl.{tenant}.{session}
    description: For when the input is full, in the stream LULLWAKE_CTL. Suspend and close must be forced, and work must not queue.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      cancel: {$ref: '#/components/messages/cancel'}
      sessionSuspend: {$ref: '#/components/messages/sessionSuspend'}
      sessionClose: {$ref: '#/components/messages/sessionClose'}
      sessionPurge: {$ref: '#/components/messages/sessionPurge'}
      exec: {$ref: '#/components/messages/exec'}
      processInput: {$ref: '#/components/messages/processInput'}
      processSignal: {$ref: '#/components/messages/processSignal'}
      processList: {$ref: '#/components/messages/processList'}
      fileWrite: {$ref: '#/components/messages/fileWrite'}
      fileRead: {$ref: '#/components/messages/fileRead'}
      fileEdit: {$ref: '#/components/messages/fileEdit'}
      fileList: {$ref: '#/components/messages/fileList'}
      fileRemove: {$ref: '#/components/messages/fileRemove'}
      fileStat: {$ref: '#/components/messages/fileStat'}
      fileMkdir: {$ref: '#/components/messages/fileMkdir'}
      fileMove: {$ref: '#/components/messages/fileMove'}
      fileWatch: {$ref: '#/components/messages/fileWatch'}
      codeRun: {$ref: '#/components/messages/codeRun'}
      codeEnd: {$ref: '#/components/messages/codeEnd'}
  state:
    address: lullwake.out.{tenant}.{session}.state
    description: Changes of state, in the stream LULLWAKE_OUT.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      state: {$ref: '#/components/messages/state'}
  output:
    address: lullwake.out.{tenant}.{session}.output
    description: What commands write and watches see, in the stream LULLWAKE_OUT.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      output: {$ref: '#/components/messages/output'}
      fileChange: {$ref: '#/components/messages/fileChange'}
  result:
    address: lullwake.out.{tenant}.{session}.result
    description: The answer to each event, in the stream LULLWAKE_OUT.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      result: {$ref: '#/components/messages/result'}
  agent:
    address: lullwake.out.{tenant}.{session}.agent
    description: The agent's own events, copies of activity and the proxy's denials, in the stream LULLWAKE_OUT.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      agent: {$ref: '#/components/messages/agent'}
      egressDenied: {$ref: '#/components/messages/egressDenied'}
  dead:
    address: lullwake.dead.{tenant}.{session}
    description: Unusable messages, in the stream LULLWAKE_DEAD. With no valid session they go to lullwake.dead.unaddressed.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      deadLetter: {$ref: '#/components/messages/deadLetter'}
  status:
    address: lullwake.api.{tenant}.status.{session}
    description: Asks for a session's status. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      statusRequest: {$ref: '#/components/messages/statusRequest'}
  list:
    address: lullwake.api.{tenant}.list
    description: Asks for a page of sessions. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      listRequest: {$ref: '#/components/messages/listRequest'}
  totals:
    address: lullwake.api.{tenant}.totals
    description: Asks how many sessions are in each state.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      totalsRequest: {$ref: '#/components/messages/totalsRequest'}
  usage:
    address: lullwake.api.{tenant}.usage
    description: Asks for a page of usage. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      usageRequest: {$ref: '#/components/messages/usageRequest'}
  replay:
    address: lullwake.api.{tenant}.replay.{session}
    description: Asks for a page of stored events. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      replayRequest: {$ref: '#/components/messages/replayRequest'}
  history:
    address: lullwake.api.{tenant}.history.{session}
    description: Asks what a session runs, has queued and has done. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
      session: {$ref: '#/components/parameters/session'}
    messages:
      historyRequest: {$ref: '#/components/messages/historyRequest'}
  audit:
    address: lullwake.api.{tenant}.audit
    description: Asks for a page of the audit record. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      auditRequest: {$ref: '#/components/messages/auditRequest'}
  snapshotList:
    address: lullwake.api.{tenant}.snapshots.list
    description: Asks for a page of snapshots. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      snapshotListRequest: {$ref: '#/components/messages/snapshotListRequest'}
  snapshotDescribe:
    address: lullwake.api.{tenant}.snapshots.describe
    description: Asks about a snapshot. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      snapshotRequest: {$ref: '#/components/messages/snapshotRequest'}
  snapshotDelete:
    address: lullwake.api.{tenant}.snapshots.delete
    description: Deletes a snapshot. Wakes nothing.
    parameters:
      tenant: {$ref: '#/components/parameters/tenant'}
    messages:
      snapshotRequest: {$ref: '#/components/messages/snapshotRequest'}
  statusReply:
    address: null
    description: The request's reply subject.
    messages:
      statusReply: {$ref: '#/components/messages/statusReply'}
  listReply:
    address: null
    description: The request's reply subject.
    messages:
      listReply: {$ref: '#/components/messages/listReply'}
  totalsReply:
    address: null
    description: The request's reply subject.
    messages:
      totalsReply: {$ref: '#/components/messages/totalsReply'}
  usageReply:
    address: null
    description: The request's reply subject.
    messages:
      usageReply: {$ref: '#/components/messages/usageReply'}
  replayReply:
    address: null
    description: The request's reply subject.
    messages:
      replayReply: {$ref: '#/components/messages/replayReply'}
  historyReply:
    address: null
    description: The request's reply subject.
    messages:
      historyReply: {$ref: '#/components/messages/historyReply'}
  auditReply:
    address: null
    description: The request's reply subject.
    messages:
      auditReply: {$ref: '#/components/messages/auditReply'}
  snapshotListReply:
    address: null
    description: The request's reply subject.
    messages:
      snapshotListReply: {$ref: '#/components/messages/snapshotListReply'}
  snapshotReply:
    address: null
    description: The request's reply subject.
    messages:
      snapshotReply: {$ref: '#/components/messages/snapshotReply'}

operations:
  takeEvent:
    action: receive
    channel: {$ref: '#/channels/in'}
  takeControl:
    action: receive
    channel: {$ref: '#/channels/control'}
  sendState:
    action: send
    channel: {$ref: '#/channels/state'}
  sendOutput:
    action: send
    channel: {$ref: '#/channels/output'}
  sendResult:
    action: send
    channel: {$ref: '#/channels/result'}
  sendActivity:
    action: send
    channel: {$ref: '#/channels/agent'}
  sendDeadLetter:
    action: send
    channel: {$ref: '#/channels/dead'}
  answerStatus:
    action: receive
    channel: {$ref: '#/channels/status'}
    reply:
      channel: {$ref: '#/channels/statusReply'}
  answerList:
    action: receive
    channel: {$ref: '#/channels/list'}
    reply:
      channel: {$ref: '#/channels/listReply'}
  answerTotals:
    action: receive
    channel: {$ref: '#/channels/totals'}
    reply:
      channel: {$ref: '#/channels/totalsReply'}
  answerUsage:
    action: receive
    channel: {$ref: '#/channels/usage'}
    reply:
      channel: {$ref: '#/channels/usageReply'}
  answerReplay:
    action: receive
    channel: {$ref: '#/channels/replay'}
    reply:
      channel: {$ref: '#/channels/replayReply'}
  answerAudit:
    action: receive
    channel: {$ref: '#/channels/audit'}
    reply:
      channel: {$ref: '#/channels/auditReply'}
  answerHistory:
    action: receive
    channel: {$ref: '#/channels/history'}
    reply:
      channel: {$ref: '#/channels/historyReply'}
  listSnapshots:
    action: receive
    channel: {$ref: '#/channels/snapshotList'}
    reply:
      channel: {$ref: '#/channels/snapshotListReply'}
  describeSnapshot:
    action: receive
    channel: {$ref: '#/channels/snapshotDescribe'}
    reply:
      channel: {$ref: '#/channels/snapshotReply'}
  deleteSnapshot:
    action: receive
    channel: {$ref: '#/channels/snapshotDelete'}
    reply:
      channel: {$ref: '#/channels/snapshotReply'}

components:
  parameters:
    tenant:
      description: 1 to 128 of A-Z a-z 0-9 _ -, case-sensitive.
    session:
      description: 1 to 128 of A-Z a-z 0-9 _ -, case-sensitive.

  messages:
    sessionOpen:
      name: dev.lullwake.session.open
      summary: Open a session, or change its settings.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.session.open}
              data: {$ref: schemas/session.open.json}
    sessionWake:
      name: dev.lullwake.session.wake
      summary: Wake a session.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.session.wake}
              data: {$ref: schemas/session.wake.json}
    sessionSuspend:
      name: dev.lullwake.session.suspend
      summary: Suspend a session.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.session.suspend}
              data: {$ref: schemas/session.suspend.json}
    sessionClose:
      name: dev.lullwake.session.close
      summary: Delete a session's sandbox and workspace.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.session.close}
              data: {$ref: schemas/session.close.json}
    sessionPurge:
      name: dev.lullwake.session.purge
      summary: Close a session by force, and erase its content.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.session.purge}
              data: {$ref: schemas/session.purge.json}
    exec:
      name: dev.lullwake.exec
      summary: Run a command.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.exec}
              data: {$ref: schemas/exec.json}
            anyOf: [required: [data], required: [data_base64]]
    cancel:
      name: dev.lullwake.cancel
      summary: Stop another event's work.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.cancel}
              data: {$ref: schemas/cancel.json}
            anyOf: [required: [data], required: [data_base64]]
    processInput:
      name: dev.lullwake.process.input
      summary: Write to a command's input.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.process.input}
              data: {$ref: schemas/process.input.json}
            anyOf: [required: [data], required: [data_base64]]
    processSignal:
      name: dev.lullwake.process.signal
      summary: Send a command a signal.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.process.signal}
              data: {$ref: schemas/process.signal.json}
            anyOf: [required: [data], required: [data_base64]]
    processList:
      name: dev.lullwake.process.list
      summary: List the running processes.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.process.list}
              data: {$ref: schemas/process.list.json}
    fileWrite:
      name: dev.lullwake.file.write
      summary: Write a file.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.write}
              data: {$ref: schemas/file.write.json}
            anyOf: [required: [data], required: [data_base64]]
    fileRead:
      name: dev.lullwake.file.read
      summary: Read a file.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.read}
              data: {$ref: schemas/file.read.json}
            anyOf: [required: [data], required: [data_base64]]
    fileEdit:
      name: dev.lullwake.file.edit
      summary: Replace one match in a file.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.edit}
              data: {$ref: schemas/file.edit.json}
            anyOf: [required: [data], required: [data_base64]]
    fileList:
      name: dev.lullwake.file.list
      summary: List a folder.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.list}
              data: {$ref: schemas/file.list.json}
    fileRemove:
      name: dev.lullwake.file.remove
      summary: Remove a file or folder.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.remove}
              data: {$ref: schemas/file.remove.json}
            anyOf: [required: [data], required: [data_base64]]
    fileStat:
      name: dev.lullwake.file.stat
      summary: Describe a path.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.stat}
              data: {$ref: schemas/file.stat.json}
            anyOf: [required: [data], required: [data_base64]]
    fileMkdir:
      name: dev.lullwake.file.mkdir
      summary: Make a folder.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.mkdir}
              data: {$ref: schemas/file.mkdir.json}
            anyOf: [required: [data], required: [data_base64]]
    fileMove:
      name: dev.lullwake.file.move
      summary: Move a file or folder.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.move}
              data: {$ref: schemas/file.move.json}
            anyOf: [required: [data], required: [data_base64]]
    fileWatch:
      name: dev.lullwake.file.watch
      summary: Watch a file or folder.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.file.watch}
              data: {$ref: schemas/file.watch.json}
    codeRun:
      name: dev.lullwake.code.run
      summary: Run code in a lasting interpreter.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.code.run}
              data: {$ref: schemas/code.run.json}
            anyOf: [required: [data], required: [data_base64]]
    codeEnd:
      name: dev.lullwake.code.end
      summary: End an interpreter.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.code.end}
              data: {$ref: schemas/code.end.json}
    prompt:
      name: dev.lullwake.prompt
      summary: Start a turn of the session's agent.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.prompt}
              data: {$ref: schemas/prompt.json}
    snapshotCreate:
      name: dev.lullwake.snapshot.create
      summary: Take a snapshot of the workspace.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.snapshot.create}
              data: {$ref: schemas/snapshot.create.json}
    snapshotRestore:
      name: dev.lullwake.snapshot.restore
      summary: Roll the workspace back to a snapshot.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {const: dev.lullwake.snapshot.restore}
              data: {$ref: schemas/snapshot.restore.json}
            anyOf: [required: [data], required: [data_base64]]
    activity:
      summary: An event of any other type. By the profile, it starts a turn or only keeps the session awake.
      payload:
        allOf:
          - $ref: schemas/event-in.json
          - properties:
              type: {not: {pattern: '^dev\.lullwake\.'}}
    state:
      name: dev.lullwake.state
      summary: The session changed state.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - properties:
              type: {const: dev.lullwake.state}
              data: {$ref: schemas/state.json}
            required: [data]
    output:
      name: dev.lullwake.output
      summary: A command wrote some bytes.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - $ref: schemas/event-out.json#/definitions/answer
          - properties:
              type: {const: dev.lullwake.output}
              data: {$ref: schemas/output.json}
            required: [data]
    fileChange:
      name: dev.lullwake.file.change
      summary: A watch saw a change.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - $ref: schemas/event-out.json#/definitions/answer
          - properties:
              type: {const: dev.lullwake.file.change}
              data: {$ref: schemas/file.change.json}
            required: [data]
    result:
      name: dev.lullwake.result
      summary: An event's work ended.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - $ref: schemas/event-out.json#/definitions/answer
          - properties:
              type: {const: dev.lullwake.result}
              data: {$ref: schemas/result.json}
            required: [data]
    agent:
      summary: An event that the sandbox emitted, or a copy of an activity event.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - properties:
              type: {not: {pattern: '^dev\.lullwake\.'}}
    egressDenied:
      name: dev.lullwake.egress.denied
      summary: The egress proxy refused the sandbox something.
      payload:
        allOf:
          - $ref: schemas/event-out.json
          - properties:
              type: {const: dev.lullwake.egress.denied}
              data: {$ref: schemas/egress.denied.json}
            required: [data]
    deadLetter:
      summary: A message that is not a CloudEvent, with its bytes intact.
      contentType: application/octet-stream
      headers:
        type: object
        required: [Lullwake-Error]
        properties:
          Lullwake-Error: {type: string, description: 'The cause, in one line.'}
          Lullwake-Subject: {type: string, description: The subject that it was sent to.}
          Lullwake-Sequence: {type: string, description: Its sequence in the input stream.}
        additionalProperties: true
    statusRequest:
      summary: An empty message.
    statusReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.status.json#/definitions/reply'}
    listRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.list.json#/definitions/request'}
    listReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.list.json#/definitions/reply'}
    totalsRequest:
      summary: An empty message.
    totalsReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.list.json#/definitions/totalsReply'}
    usageRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.usage.json#/definitions/request'}
    usageReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.usage.json#/definitions/reply'}
    replayRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.replay.json#/definitions/request'}
    replayReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.replay.json#/definitions/reply'}
    historyRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.history.json#/definitions/request'}
    historyReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.history.json#/definitions/reply'}
    auditRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.audit.json#/definitions/request'}
    auditReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.audit.json#/definitions/reply'}
    snapshotListRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.snapshots.json#/definitions/listRequest'}
    snapshotListReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.snapshots.json#/definitions/listReply'}
    snapshotRequest:
      contentType: application/json
      payload: {$ref: 'schemas/api.snapshots.json#/definitions/request'}
    snapshotReply:
      contentType: application/json
      payload: {$ref: 'schemas/api.snapshots.json#/definitions/reply'}
