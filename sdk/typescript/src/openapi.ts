// Generated from api/openapi.json by make generate. DO NOT EDIT.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
  schemas: {
    /**
     * @description How long it lasts, from 1s to 7d: a string such as 90s, or a number of seconds.
     * @default 1h
     */
    TTL: string | number;
    /** @description What a sandbox was using at one time. Sizes are bytes, and a total is the sandbox's limit, or else its machine's. */
    Sample: {
      /** Format: date-time */
      time: string;
      /** @description The mean number of cores at work since the sample before. */
      cpuUsed: number;
      cpuTotal: number;
      memoryUsed: number;
      /** @description What holds files, which memoryUsed leaves out. */
      memoryCache: number;
      memoryTotal: number;
      /** @description Of the file system that the workspace is on. */
      diskUsed: number;
      diskTotal: number;
    };
    /** @description RFC 9457. */
    Problem: {
      type: string;
      title: string;
      status: number;
      /** @description The cause, for people. */
      detail: string;
      /** @description The cause, for programs. */
      code: string;
    };
    /** @description A CloudEvent. Requests and Answers have the data of each type. */
    Event: {
      /** @constant */
      specversion: "1.0";
      id: string;
      source: string;
      type: string;
      /** Format: date-time */
      time?: string;
      /** @description The id of the event that this answers. */
      causationid?: string;
      /** @description The source of that event. */
      causationsource?: string;
      data?: unknown;
    } & {
      [key: string]: unknown;
    };
    ResultEvent: components["schemas"]["Event"] &
      ({
        /** @constant */
        type?: "dev.lullwake.result";
        data: components["schemas"]["Result"];
      } & {
        [key: string]: unknown;
      });
    Receipt: {
      session: components["schemas"]["Name"];
      source: string;
      id: string;
      /** @description The path and query at which to get this attempt's answers. */
      url: string;
    };
    Page: {
      sessions: components["schemas"]["Status"][];
      /** @description Absent on the last page, which may be empty. */
      next?: string;
      /** @description How many of all the sessions that the token reaches are in each state that has any, whatever the filter. */
      totals?: {
        [key: string]: number;
      };
    };
    SnapshotPage: {
      snapshots: components["schemas"]["Snapshot"][];
      /** @description Absent on the last page, which may be empty. */
      next?: string;
    };
    Listing: {
      entries: components["schemas"]["Entry"][];
      truncated: boolean;
    };
    /** @description What a token may do: some of read, exec, files, ports and manage. None implies another. */
    Scopes: string[];
    Grant: {
      scopes: components["schemas"]["Scopes"];
      tenant: components["schemas"]["Name"];
      session?: components["schemas"]["Name"];
      /** Format: date-time */
      expiresAt?: string;
    };
    Link: {
      /** @description It works for whoever has it, and sets a cookie for its one host. There the server gets the browser's path, Host, cookies and Authorization, except Lullwake's own, and /.lullwake/enter is the gateway's. */
      url: string;
      origin: string;
      /**
       * Format: date-time
       * @description The link must be opened by then: in 2 minutes, unless it is lasting. Absent for never.
       */
      expiresAt?: string;
      /** @description That of a lasting link. */
      id?: string;
      name?: string;
      port?: number;
      /** Format: date-time */
      createdAt?: string;
    };
    /** @description A lasting link. Only whoever made it was told its URL. */
    LinkInfo: {
      id: string;
      name?: string;
      origin: string;
      port: number;
      /** Format: date-time */
      createdAt: string;
      /** Format: date-time */
      expiresAt?: string;
    };
    LinkList: {
      links: components["schemas"]["LinkInfo"][];
    };
    Token: {
      token: string;
      scopes: components["schemas"]["Scopes"];
      tenant: components["schemas"]["Name"];
      session: components["schemas"]["Name"];
      /** Format: date-time */
      expiresAt: string;
    };
    /** @description A text message of a WebSocket. The binary ones are the bytes themselves. */
    SocketMessage: {
      /** @description The gateway sends open first, then exit when a terminal ends, end when a port has no more to send, or error. The client sends resize, and end to hang a terminal up or to close its sending side of a port. */
      type: string;
      /** @description In open: the terminal's. */
      name?: string;
      rows?: number;
      cols?: number;
      exitCode?: number;
      problem?: components["schemas"]["Problem"];
    };
    /** @description Who asked. All but claimed is verified. */
    Actor: {
      /** @description The way by which the request came. */
      via: string;
      /** @description token:NAME, jwt:ISSUER/SUBJECT or hook:NAME. NATS does not say who has published. */
      name?: string;
      /** @description The id of the audit entry that made the narrowed token or the link, if one was used. */
      credential?: string;
      /** @description The one from which the gateway was called. */
      address?: string;
      /** @description What the caller has said of itself in the header Lullwake-Client. */
      claimed?: string;
    };
    Alarm: {
      source: string;
      id: string;
      name?: string;
      /** Format: date-time */
      at: string;
    };
    /** @description The measures of usage. */
    Amounts: {
      /** @description Time in the states starting, resuming, running, idle and suspending. */
      awakeSeconds: number;
      /** @description Time in the state dozing. */
      dozingSeconds: number;
      /** @description Each exec, code.run and turn that was handed to a sandbox and not rejected. */
      commands: number;
      /** @description What snapshots, a sleeper's too, added to their store, after deduplication and compression. */
      storedBytes: number;
    };
    /** @description The data of each type that a session emits. */
    Answers: {
      "dev.lullwake.egress.denied"?: components["schemas"]["EgressDenied"];
      "dev.lullwake.file.change"?: components["schemas"]["FileChange"];
      "dev.lullwake.output"?: components["schemas"]["Output"];
      "dev.lullwake.result"?: components["schemas"]["Result"];
      "dev.lullwake.state"?: components["schemas"]["StateChange"];
    };
    /** @description One request. If it lasts, it is first running, and when it ends is replaced by an entry with a later cursor. */
    AuditEntry: {
      /** @description Give this as after to go on behind the entry. */
      cursor: string;
      /**
       * Format: date-time
       * @description When it was asked for.
       */
      time: string;
      /** Format: date-time */
      endedAt?: string;
      session?: string;
      /** @description An event's type without dev.lullwake., or event for any other type; terminal, port, token.create, link.create, link.revoke or snapshot.delete; or request, for one that the gateway has refused. */
      action: string;
      actor: components["schemas"]["Actor"];
      /** @description An event's source, as its sender chose it. */
      source?: string;
      /** @description An event's id, as its sender chose it. Otherwise the terminal, token, link, snapshot or route. */
      id?: string;
      /** @description The first 1 KiB of the command, code, path or name. A purge erases it. */
      text?: string;
      port?: number;
      /** @enum {unknown} */
      outcome: "ok" | "failed" | "timeout" | "cancelled" | "lost" | "rejected" | "running";
      reason?: string;
      exitCode?: number;
    };
    AuditPage: {
      /** @description May be short, or empty, before the last page. */
      entries: components["schemas"]["AuditEntry"][];
      /** @description Absent on the last page. */
      next?: string;
    };
    /** @description Standard base64 with padding. Line breaks are ignored. */
    Base64: string | null;
    /** @description Stops another event's work, queued or running. It also removes a pending alarm. Its own result is ok, with the reason already_finished if the work had ended; or failed, as not_found, or as not_cancellable for a suspend or close under way. */
    Cancel: {
      /** @description That event's id. */
      id: string & (string | boolean | number | null);
      /** @description That event's causationdigest. If another has its source and id, this fails as id_reused and does nothing. */
      digest?: string | null;
      /** @description That event's source. The default is the cancel's own. */
      source?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
    };
    /** @description Ends an interpreter, with every process that it started. It fails as not_found if there is none. */
    CodeEnd: {
      /**
       * @default python
       * @enum {unknown}
       */
      language?: "python" | "bash" | "" | null;
      /** @default default */
      context?: string | null;
      /**
       * @description If false, end it now, with any code that is running there.
       * @default true
       */
      queue?: boolean | null;
    } | null;
    /** @description The exception that ended python code. Bash has an exitCode instead. */
    CodeError: {
      /** @description Its class, such as ValueError. */
      name: string;
      /** @description Its message. */
      value: string;
      /** @description Plain text. The middle of a very long one is cut. */
      traceback: string;
    };
    /** @description Runs code in a lasting interpreter. Prints stream as output, and standard input is empty. State survives a doze, a timeout and a cancel, but not a suspend or a rollback. A sandbox has at most 16 contexts. A tool policy judges bash code as a command, and python as the command python3; one with an allow-list of commands must allow python3 or bash itself. */
    CodeRun: {
      /** @description If it is empty, the context is only started. */
      code: string;
      /**
       * @description python needs ipykernel in the image. bash is sh where there is no bash.
       * @default python
       * @enum {unknown}
       */
      language?: "python" | "bash" | "" | null;
      /**
       * @description Names the interpreter, among those of its language.
       * @default default
       */
      context?: string | null;
      /** @description Changed to first, and lasts as a cd would. A context starts in the workspace. */
      cwd?: components["schemas"]["FilePath"];
      /** @description Laid over the session's env, for this run only. */
      env?: components["schemas"]["Env"];
      /** @description The default is the profile's for commands. The code is then interrupted, as by Ctrl-C. If it has not stopped 5 s later, the context is ended. */
      timeout?: components["schemas"]["Duration"];
      /**
       * @description End the context first, and start it again in the cwd that it was last given.
       * @default false
       */
      restart?: boolean | null;
      /**
       * @description Add forms for programs to what Python displays, up to about 4 MiB: application/json for a dict or list, and application/vnd.lullwake.columns+json, a list for each column, for a pandas DataFrame.
       * @default false
       */
      values?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. Runs in one context still take turns.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description A string such as 90s, 1h30m or 14d, or a number of seconds. At most 36500d. Zero turns a timer off. */
    Duration: string | number | null;
    /** @description The egress proxy refused the sandbox something. Later releases may add fields, and values to each x-extensible-enum. */
    EgressDenied: {
      reason: string;
      /** @description What the sandbox was told. */
      message: string;
      /** @description The host and port, if they are known. */
      target?: string;
      /** @description The credential route that was called. */
      route?: string;
      /** @description How many denials before this one got no event of their own. Each broker sends a session ten at once, and then one a second. */
      omitted?: number;
    };
    Entry: {
      /** @description Relative to the listed folder, and absolute outside a listing. */
      path: string;
      /** @description The last element of path. */
      name: string;
      /** @enum {unknown} */
      type: "file" | "dir" | "symlink" | "other";
      size: number;
      /** @description Permission bits. */
      mode: string & (string | null);
      /** Format: date-time */
      modified: string;
      /** @description Where a symlink points. */
      target?: string;
      /** @description A name, or a number where the image has none. */
      owner?: string;
      /** @description As owner. */
      group?: string;
      /** @description Its extended attributes in the namespace user that are text, up to 3 KiB, named without that prefix. */
      attributes?: {
        [key: string]: string;
      };
    };
    /** @description At most 64 KiB of names and values. Not for secrets. */
    Env: {
      [key: string]: string;
    } | null;
    /** @description Runs a command as a fresh process. The result comes when its first process exits. Children live on, and what they write afterwards is discarded. */
    Exec: {
      command: string | string[];
      /** @description The working directory. The default is the workspace. */
      cwd?: components["schemas"]["FilePath"];
      /** @description Laid over the session's env. */
      env?: components["schemas"]["Env"];
      /** @description Standard input as text. */
      stdin?: string | null;
      /** @description Standard input as bytes. */
      stdinBase64?: components["schemas"]["Base64"];
      /** @description Standard input that is too large for an event, in the tenant's object store. */
      stdinObject?: components["schemas"]["StoredObject"];
      /**
       * @description Keep standard input open after any of those, for process.input.
       * @default false
       */
      stdinOpen?: boolean | null;
      /** @description Run on a terminal of this size, if the tool policy allows terminals. Its input stays open, all its output is stdout, and TERM defaults to xterm-256color. */
      tty?: components["schemas"]["TerminalSize"];
      /** @description The default is the profile's, but in the background only its limit, if it has one. Every process that the command started then gets SIGTERM, and SIGKILL 2 s later. */
      timeout?: components["schemas"]["Duration"];
      /**
       * @description Run a command that is a string with bash, if that is on its PATH and the tool policy has no allow-list of commands.
       * @default false
       */
      preferBash?: boolean | null;
      /** @description A name by which to find it in process.list. */
      tag?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
      /**
       * @description Free the queue once the command has started.
       * @default false
       */
      background?: boolean | null;
      /** @description Somebody waits for this background command, so it takes the profile's timeout as any other does. */
      attended?: boolean | null;
      /**
       * @description Whether a background command holds off a suspend. If not, a suspend ends it as cancelled.
       * @default true
       */
      keepAwake?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description What a file.watch saw. Writes to one file in quick succession may be one change. Later releases may add fields and kinds. */
    FileChange: {
      /** @description How many events of this watch came before. A repeat has the same. */
      index: number;
      /** @description ready comes first, once the watch is in place. missed says that changes were lost here. rename is for the old name, and the new one gets a create. chmod is for any change of mode, owner or times. */
      kind: string;
      /** @description Relative to the watched folder, or the name of the watched file. ready and missed have none. */
      path?: string;
      entry?: components["schemas"]["Entry"];
    };
    /** @description Replaces one match in a file. Unless old or new holds a CR, their line breaks stand for CRLF where the file has that. */
    FileEdit: {
      /** @description The file, of at most 16 MiB. */
      path: string & components["schemas"]["FilePath"];
      /** @description Must occur exactly once. */
      old: string;
      /** @description May be empty. */
      new: string;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Lists a folder, which is the result's entry. A listing over 768 KiB keeps the levels nearest the top and is truncated, as is one with a folder that cannot be read. */
    FileList: {
      /** @description The default is the workspace. */
      path?: components["schemas"]["FilePath"];
      /**
       * @description List the folders inside too.
       * @default false
       */
      recursive?: boolean | null;
      /** @description How many levels a recursive listing has. The default is all. */
      depth?: number | null;
      /** @description The last name of a listing that was truncated, to go on from. Not with recursive. */
      after?: components["schemas"]["FilePath"];
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    } | null;
    /** @description Makes a folder and its parents. The result has its entry. If it was there already, the outcome is ok with the reason already_exists. */
    FileMkdir: {
      /** @description The folder to make. */
      path: string & components["schemas"]["FilePath"];
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Moves a file or a folder as mv would. The result has its new entry. */
    FileMove: {
      /** @description What to move. A symlink is moved itself. */
      path: string & components["schemas"]["FilePath"];
      /** @description Its new path, or a folder to move it into. A file there is replaced, and missing parents are made. */
      to: string & components["schemas"]["FilePath"];
      /**
       * @description Take to as the new path even if a folder is there, as mv -T does.
       * @default false
       */
      exact?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Relative to the workspace unless absolute. A first element ~ is $HOME. A byte that is not UTF-8 is U+FFFD and two upper-case hex digits. */
    FilePath: string | null;
    /** @description Reads a file or a range of it. Content above 128 KiB comes as an object. It fails as changed if a large file is modified without growing. */
    FileRead: {
      /** @description The file, or with archive the folder. */
      path: string & components["schemas"]["FilePath"];
      /**
       * @description The first byte.
       * @default 0
       */
      offset?: number | null;
      /** @description The most bytes to read. The default is to the end. */
      length?: number | null;
      /**
       * @description Read the folder as a tar archive, without its sockets, FIFOs and devices.
       * @default false
       */
      archive?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Removes a file or a folder. */
    FileRemove: {
      /** @description What to remove. */
      path: string & components["schemas"]["FilePath"];
      /**
       * @description Remove a folder that is not empty.
       * @default false
       */
      recursive?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Describes a file, a folder or a link. The result has its entry. */
    FileStat: {
      /** @description A symlink is described itself, unless this ends in a slash. */
      path: string & components["schemas"]["FilePath"];
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description Emits a file.change for each change, until it is cancelled. It holds the queue only until it is in place, and survives a doze. It fails as not_found once its folder is gone, and as too_large past the profile's cap on output. A sandbox has at most 16, of 32,768 folders in all. */
    FileWatch: {
      /** @description A folder or a file. The default is the workspace. */
      path?: components["schemas"]["FilePath"];
      /**
       * @description Watch the folders inside too, and those that are made later. Symlinks are not followed.
       * @default false
       */
      recursive?: boolean | null;
      /**
       * @description Whether it holds off a suspend. If not, a suspend ends it as cancelled.
       * @default false
       */
      keepAwake?: boolean | null;
      /**
       * @description Give each change the entry of what is at its path.
       * @default false
       */
      entries?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    } | null;
    /** @description Writes a file as a shell would, making its parent folders. It refuses a read-only file, follows symlinks, and keeps the mode, owner and hard links. It is durable, and atomic unless the file has other hard links, another owner or a read-only folder, is a mount, or is in /proc or /sys. The result has its entry. */
    FileWrite: {
      /** @description The file, or with archive the folder. */
      path: string & components["schemas"]["FilePath"];
      /** @description The content as text. */
      text?: string | null;
      /** @description The content as bytes. */
      base64?: components["schemas"]["Base64"];
      /** @description The content as an object. */
      object?: components["schemas"]["StoredObject"];
      /** @description Permission bits in octal. By default an existing file keeps its own and a new one follows the umask, which usually gives 0644. */
      mode?: string | null;
      /**
       * @description Add to the end of the file. It is made in place, and undone if it fails.
       * @default false
       */
      append?: boolean | null;
      /** @description Replace the file's extended attributes in the namespace user, named without that prefix: 3 KiB in all. By default it keeps its own. Not with archive. */
      attributes?: {
        [key: string]: string;
      } | null;
      /**
       * @description Unpack the content, a tar archive, into the folder. At most 1,048,576 entries, and none outside the folder. A new folder in the workspace appears whole or not at all, unless it is read-only or would inherit another group or ACL. Otherwise each file does.
       * @default false
       */
      archive?: boolean | null;
      /**
       * @description If false, run now, beside whatever holds the queue. It still waits behind a close or a rollback that was sent first.
       * @default true
       */
      queue?: boolean | null;
    };
    /** @description A page of what a session has been sent. */
    History: {
      /** @description What runs, and then what is queued, in order. Only the first page has any. */
      pending: components["schemas"]["HistoryItem"][];
      /** @description The queue goes on. */
      morePending?: boolean;
      /** @description Newest first. It may be short, or empty, and still have a next. */
      ended: components["schemas"]["HistoryItem"][];
      /** @description The highest sequence that the page has covered. */
      latest: number;
      /** @description The before of the page behind this one. Absent on the last. */
      next?: number;
    };
    /** @description An event that a session was sent, and what has come of it. */
    HistoryItem: {
      /** @description Absent once the event is forgotten. A turn that has started has that of a prompt. */
      type?: string;
      source: string;
      id: string;
      actor?: components["schemas"]["Actor"];
      /** @description The causationsequence of its answers. */
      attempt: number;
      /** @description The first 2,000 bytes of its command, code, prompt, paths or snapshot's name. */
      text?: string;
      /** @enum {unknown} */
      stage: "queued" | "running" | "ended";
      /** @description It holds up no other event, and waits for none. */
      beside?: boolean;
      /**
       * Format: date-time
       * @description Set while it is queued.
       */
      queuedAt?: string;
      /**
       * Format: date-time
       * @description Set if it was given to a sandbox.
       */
      startedAt?: string;
      /** @description Its result's place in the output stream. */
      sequence?: number;
      /** Format: date-time */
      endedAt?: string;
      /** @description As in its result, like reason, message and exitCode. */
      outcome?: string;
      reason?: string;
      message?: string;
      exitCode?: number;
      /** @description How many were sent as output events. */
      outputBytes?: number;
    };
    Kept: {
      what: string;
      /** @description Which, if there can be several. */
      name?: string;
      why: string;
    };
    Labels: {
      [key: string]: string;
    } | null;
    /** @description A tenant, session or profile. */
    Name: string;
    /** @description A run of bytes that a command wrote. Later releases may add fields. */
    Output: {
      /** @enum {unknown} */
      stream: "stdout" | "stderr";
      /** @description How many bytes of this stream came before. */
      offset: number;
      /** @description The bytes, if they are text. */
      text?: string;
      /** @description The bytes, if they are not UTF-8, or are full of control characters. */
      base64?: string & components["schemas"]["Base64"];
    };
    /** @description A program that the runner has started. */
    ProcessInfo: {
      /** @description That of the event that started it, or else its name. */
      id: string;
      /** @description That of the event that started it, or else the session's. */
      source: string;
      kind: string;
      pid: number;
      /** @description Its shell line, or args joined by spaces. */
      command: string;
      /** @description The program and the first 4 KiB of its arguments. Where the tool policy has rules for commands, only a command shows any. */
      args?: string[];
      /** @description The folder that it started in. */
      cwd: string;
      /** Format: date-time */
      startedAt: string;
      /** @description That of its exec. */
      tag?: string;
      /** @description That of its exec, if the list asked for it. */
      env?: {
        [key: string]: string;
      };
      /** @description It runs on a terminal. */
      tty?: boolean;
      /** @description An interpreter's. */
      language?: string;
      /** @description An interpreter's. */
      context?: string;
    };
    /** @description Writes to a command's input, closes it, or resizes its terminal. Input is written once and in stream order, and is held while the command is queued. It is ok once all of it is written, so a program that does not read holds up its own input. It fails as not_found, already_finished, input_closed or wrong_offset. One that is rejected or cancelled leaves a gap, so give an offset, or wait for each result before you send the next. */
    ProcessInput: {
      /** @description The command's id. */
      id: string & (string | boolean | number | null);
      /** @description The command's source. The default is this event's own. */
      source?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
      /** @description The causationdigest of the command's answers. If another command has that id, the input fails as id_reused. */
      digest?: string | null;
      /** @description The input as text. */
      text?: string | null;
      /** @description The input as bytes. */
      base64?: components["schemas"]["Base64"];
      /** @description The input as an object. */
      object?: components["schemas"]["StoredObject"];
      /** @description How many bytes earlier process.input events have for this command. Bytes that it has had are skipped, and if any before these are missing, nothing is written. */
      offset?: number | null;
      /**
       * @description End the input after this. On a terminal that is Ctrl-D, and more may follow.
       * @default false
       */
      close?: boolean | null;
      /** @description Resize the command's terminal first. */
      tty?: components["schemas"]["TerminalSize"];
    };
    /** @description Lists the running commands, interpreters, terminals, servers and harness. It thaws a dozing session, and answers for a suspended one without waking it. */
    ProcessList: {
      /** @description Wait until this command has started, and list it alone. If it has ended, the result is ok with the reason already_finished, and the command's own has its pid. */
      id?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
      /**
       * @description Add each command's own variables. They are stored with the result, where a token needs the scope exec to see them.
       * @default false
       */
      env?: boolean | null;
      /** @description That event's causationdigest. If another has its source and id, this fails as id_reused and does nothing. */
      digest?: string | null;
      /** @description The command's source. The default is this event's own. */
      source?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
    } | null;
    /** @description Sends a signal to a command's process group. It is held while the command is queued, and does not wait for input. It fails as not_found or already_finished. */
    ProcessSignal: {
      /** @description The command's id. */
      id: string & (string | boolean | number | null);
      /** @description That event's causationdigest. If another has its source and id, this fails as id_reused and does nothing. */
      digest?: string | null;
      /** @description The command's source. The default is this event's own. */
      source?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
      /** @description A name such as INT or SIGINT. */
      signal: string;
    };
    /** @description Starts a turn of the session's agent, which is handed the whole event. The data may be anything. */
    Prompt: unknown;
    RequestData:
      | components["schemas"]["Cancel"]
      | components["schemas"]["CodeEnd"]
      | components["schemas"]["CodeRun"]
      | components["schemas"]["Exec"]
      | components["schemas"]["FileEdit"]
      | components["schemas"]["FileList"]
      | components["schemas"]["FileMkdir"]
      | components["schemas"]["FileMove"]
      | components["schemas"]["FileRead"]
      | components["schemas"]["FileRemove"]
      | components["schemas"]["FileStat"]
      | components["schemas"]["FileWatch"]
      | components["schemas"]["FileWrite"]
      | components["schemas"]["ProcessInput"]
      | components["schemas"]["ProcessList"]
      | components["schemas"]["ProcessSignal"]
      | components["schemas"]["Prompt"]
      | components["schemas"]["SessionClose"]
      | components["schemas"]["SessionOpen"]
      | components["schemas"]["SessionPurge"]
      | components["schemas"]["SessionSuspend"]
      | components["schemas"]["SessionWake"]
      | components["schemas"]["SnapshotCreate"]
      | components["schemas"]["SnapshotRestore"];
    /** @enum {string} */
    RequestType:
      | "cancel"
      | "code.end"
      | "code.run"
      | "exec"
      | "file.edit"
      | "file.list"
      | "file.mkdir"
      | "file.move"
      | "file.read"
      | "file.remove"
      | "file.stat"
      | "file.watch"
      | "file.write"
      | "process.input"
      | "process.list"
      | "process.signal"
      | "prompt"
      | "session.close"
      | "session.open"
      | "session.purge"
      | "session.suspend"
      | "session.wake"
      | "snapshot.create"
      | "snapshot.restore";
    /** @description The data of each type that a session takes. */
    Requests: {
      cancel?: components["schemas"]["Cancel"];
      "code.end"?: components["schemas"]["CodeEnd"];
      "code.run"?: components["schemas"]["CodeRun"];
      exec?: components["schemas"]["Exec"];
      "file.edit"?: components["schemas"]["FileEdit"];
      "file.list"?: components["schemas"]["FileList"];
      "file.mkdir"?: components["schemas"]["FileMkdir"];
      "file.move"?: components["schemas"]["FileMove"];
      "file.read"?: components["schemas"]["FileRead"];
      "file.remove"?: components["schemas"]["FileRemove"];
      "file.stat"?: components["schemas"]["FileStat"];
      "file.watch"?: components["schemas"]["FileWatch"];
      "file.write"?: components["schemas"]["FileWrite"];
      "process.input"?: components["schemas"]["ProcessInput"];
      "process.list"?: components["schemas"]["ProcessList"];
      "process.signal"?: components["schemas"]["ProcessSignal"];
      prompt?: components["schemas"]["Prompt"];
      "session.close"?: components["schemas"]["SessionClose"];
      "session.open"?: components["schemas"]["SessionOpen"];
      "session.purge"?: components["schemas"]["SessionPurge"];
      "session.suspend"?: components["schemas"]["SessionSuspend"];
      "session.wake"?: components["schemas"]["SessionWake"];
      "snapshot.create"?: components["schemas"]["SnapshotCreate"];
      "snapshot.restore"?: components["schemas"]["SnapshotRestore"];
    };
    Resources: {
      /** @description A number of cores such as 2 or 0.5, or of thousandths of one such as 500m. */
      cpu?: string | number | null;
      /** @description A size such as 512Mi or 2G. */
      memory?: string | null;
    } | null;
    /** @description How an event's work ended. Later releases may add fields, and values to each x-extensible-enum. */
    Result: {
      /** @enum {unknown} */
      outcome: "ok" | "failed" | "timeout" | "cancelled" | "lost" | "rejected";
      /** @description A stable code. */
      reason?: string;
      /** @description For people; do not parse it. */
      message?: string;
      /** @description The gateway has left out fields that the token's scopes do not see. */
      withheld?: boolean;
      /** @description After a signal, 128 plus its number. Absent if none is known. */
      exitCode?: number;
      /** @description The process id that the command had. */
      pid?: number;
      /** @description The command asked for bash with preferBash, and got it. */
      bash?: boolean;
      /** @description The signal that ended the command, such as SIGKILL. */
      signal?: string;
      /** @description The last 16 KiB of standard output, as text. */
      stdout?: string;
      /** @description The last 16 KiB of standard error, as text. */
      stderr?: string;
      /** @description How many bytes were written before those in stdout. Absent if none. */
      stdoutOmitted?: number;
      /** @description The same for standard error. */
      stderrOmitted?: number;
      /** @description How many bytes went out as output events. Absent if none. */
      stdoutBytes?: number;
      /** @description The same for standard error. */
      stderrBytes?: number;
      /** @description stdout or stderr is not the whole, the output was capped, or a listing is cut short. */
      truncated?: boolean;
      /** @description Output events stopped at the cap. The command went on. */
      capped?: boolean;
      /** @description How long the command ran. */
      durationMs?: number;
      /** @description What was read, if it is UTF-8. */
      text?: string;
      /** @description What was read, if it is not. */
      base64?: string & components["schemas"]["Base64"];
      /** @description What was read, if it is large. */
      object?: components["schemas"]["StoredObject"];
      /** @description The size of the whole file, or of all of a snapshot's. */
      size?: number;
      /** @description The file's permission bits. */
      mode?: string & (string | null);
      /**
       * Format: date-time
       * @description When the file that was read was last written.
       */
      modified?: string;
      entry?: components["schemas"]["Entry"];
      /** @description What code displayed, in order. */
      results?: {
        [key: string]: unknown;
      }[];
      /** @description Holds results as JSON, in their place, if they are over 256 KiB. Whoever waits for the result through the Go client or HTTP gets them as results all the same. */
      resultsObject?: components["schemas"]["StoredObject"];
      /** @description How many results were left out, as together they may have 16 MiB, and no more than the profile's cap on output. Absent if none. */
      resultsOmitted?: number;
      /** @description The index in results of the last expression's value, if it had one. */
      mainResult?: number;
      error?: components["schemas"]["CodeError"];
      /** @description Numbers the runs of a context from 1. Empty code does not count. */
      executionCount?: number;
      /** @description The interpreter started for this run, and so had no earlier state. */
      newContext?: boolean;
      /** @description The interpreter has ended, and its state with it. */
      contextEnded?: boolean;
      /** @description What the runner has started and still runs, oldest first, without their children. */
      processes?: components["schemas"]["ProcessInfo"][];
      /** @description The id of the snapshot that was taken or restored. */
      snapshot?: string;
      /** @description How many new bytes were stored for the snapshot that was taken. */
      added?: number;
      /** @description How many files it has. */
      files?: number;
      /** @description What a purge has had to leave. */
      kept?: components["schemas"]["Kept"][];
      /** @description The agent's answer to a turn: its JSON, or a string if it was not JSON. */
      reply?: unknown;
      /** @description A listing, in path order. */
      entries?: components["schemas"]["Entry"][];
    };
    /** @description Deletes a session's sandbox and workspace once earlier work is done. A session may have 64 suspends and closes under way, besides its first close. */
    SessionClose: {
      /**
       * @description Overtake the queue and cancel running work. What is still queued is rejected as session_closed.
       * @default false
       */
      force?: boolean | null;
    } | null;
    /** @description Opens a session. On an open one, updates its timers and merges env and labels. That wakes nothing. A new session is answered once its sandbox is ready. A timer that has already run out, or could forestall an alarm, is a conflict. volumes and containerEnv are fixed once the sandbox has started. Merged, env may take 128 KiB and labels 16 KiB. As escaped JSON, env and containerEnv may take half of NATS's max_payload, and labels a quarter. */
    SessionOpen: {
      /** @description The empty string names none. */
      profile?: string | null;
      /** @description A snapshot: an id, SESSION/NAME, or a name. The session starts with a copy of its files and env, and with its profile unless another is named. For a session that is open, it is a conflict. */
      from?: string | null;
      /** @description How long the session stays awake with nothing to do. */
      idleTimeout?: components["schemas"]["Duration"];
      /** @description How long the session then dozes, with its processes frozen, before it suspends. With 0 it suspends at once. An ephemeral session never dozes. */
      dozeFor?: components["schemas"]["Duration"];
      /** @description How long after opening the session is closed. */
      maxLifetime?: components["schemas"]["Duration"];
      /** @description How long the session may sleep before it is closed. */
      maxAsleep?: components["schemas"]["Duration"];
      /** @description Closes or pauses the session at a set time, however busy it is. What is left out stays as it is. An open with nothing else overtakes the queue. */
      deadline?: {
        /** @description Counted from the answer, and again from each resume. With 0 there is no deadline. */
        after?: components["schemas"]["Duration"];
        /** @description Unless it is 0, it becomes after when a use of the session ends a pause. */
        onAutoResume?: components["schemas"]["Duration"];
        /**
         * @description Only put a deadline off: never bring one forward, and set none.
         * @default false
         */
        extend?: boolean | null;
        /**
         * @description A forced close, as at first, or a forced pause at that depth.
         * @enum {unknown}
         */
        then?: null | "" | "close" | "doze" | "suspend";
      } | null;
      /** @description Whatever would wake the session also ends a pause. */
      autoResume?: boolean | null;
      /** @description The limits of the sandbox's CPU and memory, from 50m and 64Mi up to the profile's limits.resources. Its requests keep the template's proportion to them. A change wakes the session, restarts nothing, and is in force when the event is answered. If the node has no room, the event is rejected as no_room, and as unsupported where pods cannot be resized. */
      resources?: components["schemas"]["Resources"];
      /** @description Given to every command. */
      env?: components["schemas"]["Env"];
      labels?: components["schemas"]["Labels"];
      /** @description Any text, merged like labels, up to 64 KiB in all. Nothing is listed or counted by them. */
      annotations?: {
        [key: string]: string;
      } | null;
      /** @description Variables of the pod's containers. The template must allow them, and the sandbox starts cold. */
      containerEnv?:
        | {
            name: string;
            value: string;
            /** @description The default is the profile's container. */
            containerName?: (null | "") | string;
          }[]
        | null;
      /** @description Volumes of the session's own. The template must allow and mount them, and the sandbox starts cold. */
      volumes?:
        | {
            name: string;
            size: string;
            storageClass?: string | null;
            /** @enum {unknown} */
            accessMode?: null | "" | "ReadWriteOnce" | "ReadWriteOncePod" | "ReadWriteMany" | "ReadOnlyMany";
          }[]
        | null;
    } | null;
    /** @description Closes a session by force, and erases its content and that of every earlier session of its name. Events that reach the session before the result are rejected. The result says what was kept. */
    SessionPurge: Record<string, never> | null;
    /** @description Suspends a session once earlier work is done. */
    SessionSuspend: {
      /**
       * @description Overtake the queue and cancel running work. What is still queued wakes the session again. A doze freezes running work instead, with its timeout, until the next wake; if the doze ends in a suspend, that work is cancelled.
       * @default false
       */
      force?: boolean | null;
      /**
       * @description A doze keeps the pod, with its processes frozen. A suspend keeps only the workspace.
       * @default suspend
       * @enum {unknown}
       */
      depth?: null | "" | "doze" | "suspend";
      /**
       * @description Lift the deadline, and reject as paused whatever would wake the session, ports and alarms too, until a wake with resume. With autoResume, any of those resumes it.
       * @default false
       */
      pause?: boolean | null;
    } | null;
    /** @description Wakes a session and restarts its idle timer. With after or at, sets an alarm to do so. An alarm is answered at once, and overtakes the queue unless a close waits there. When it is due, the session sends itself this wake, whose answers carry the original's correlationid, or else its id as one. A session may have 64 alarms, which as escaped JSON may take a quarter of NATS's max_payload. */
    SessionWake: {
      /** @description Counted from when the stream stored the event. */
      after?: components["schemas"]["Duration"];
      /** Format: date-time */
      at?: string | null;
      /** @description A later alarm of the same name replaces this one. */
      name?: ((string & (string | boolean | number | null)) | null) & (string | boolean | number | null);
      /**
       * @description End a pause. It is not for an alarm, nor for the session's own agent.
       * @default false
       */
      resume?: boolean | null;
      /** @description A CloudEvent for the agent: a prompt, or of a type outside dev.lullwake. It gets the wake's id and source unless it has its own. */
      event?:
        | ({
            type: string | "dev.lullwake.prompt" | unknown;
          } & {
            [key: string]: unknown;
          })
        | null;
    } | null;
    /** @description A workspace as it was at one instant. */
    Snapshot: {
      id: string;
      name?: string;
      /** @description The one that it was taken of. */
      session: string;
      /** @description That session's. */
      profile: string;
      labels?: {
        [key: string]: string;
      };
      /** Format: date-time */
      createdAt: string;
      /**
       * Format: date-time
       * @description Absent if it is kept until it is deleted.
       */
      expiresAt?: string;
      /** @description The bytes of all its files. */
      size: number;
      /** @description The new bytes that were stored for it. */
      added: number;
      files: number;
    };
    /** @description Takes a snapshot of the workspace, with the session's env and profile name, once earlier work is done. Background processes stand still meanwhile. It wakes a sleeper only if the workspace may differ from its last snapshot. The result has snapshot, size, added and files. */
    SnapshotCreate: {
      /** @description It must not be that of another of this session's snapshots, nor start with snap- as ids do. */
      name?: string | null;
      labels?: components["schemas"]["Labels"];
      /** @description How long it is kept. The default is until it is deleted, even after the session is closed. */
      ttl?: components["schemas"]["Duration"];
    } | null;
    /** @description Rolls the workspace back, whole or not at all, once earlier work is done. The session's processes end, and a background command's result is cancelled. Its env stays, and so does its memory of what has run. */
    SnapshotRestore: {
      /** @description An id, SESSION/NAME, or a name. A name means this session's own snapshot if it has one, and otherwise the tenant's only one of that name. */
      snapshot: string;
    };
    State: string;
    /** @description A session changed state. Later releases may add fields, and values to each x-extensible-enum. */
    StateChange: {
      state: components["schemas"]["State"];
      previous?: components["schemas"]["State"];
      /** @description Why the state changed. */
      reason?: string;
      /** @description For people; do not parse it. */
      message?: string;
      /** @description The name of the Sandbox and its pod. */
      sandbox?: string;
      /** @description How the session got its pod. */
      launch?: string;
      /** @description Rises with each new pod. */
      epoch: number;
    };
    Status: {
      tenant: components["schemas"]["Name"];
      session: components["schemas"]["Name"];
      state: components["schemas"]["State"];
      previous?: components["schemas"]["State"];
      /** @description Why the state changed. */
      reason?: string;
      /** @description For people; do not parse it. */
      message?: string;
      /** @description The name of the Sandbox and its pod. */
      sandbox?: string;
      /** @description How the session got its pod. */
      launch?: string;
      /** @description Rises with each new pod. */
      epoch: number;
      /** @description The empty string names none. */
      profile: string | null;
      labels?: components["schemas"]["Labels"];
      /** @description 0s is off. */
      idleTimeout: string & components["schemas"]["Duration"];
      /** @description Absent if it is off. */
      dozeFor?: string & components["schemas"]["Duration"];
      /** @description 0s is off. */
      maxLifetime: string & components["schemas"]["Duration"];
      /** @description Absent if it is off. */
      maxAsleep?: string & components["schemas"]["Duration"];
      /** Format: date-time */
      openedAt: string;
      /** @description Those that the session has asked for and been given. */
      resources?: components["schemas"]["Resources"];
      /**
       * Format: date-time
       * @description When a dozing session will suspend, if nothing else happens.
       */
      suspendsAt?: string;
      annotations?: {
        [key: string]: string;
      };
      deadline?: {
        after: string & components["schemas"]["Duration"];
        /** @description close, or the depth of a pause. */
        then: string;
        /**
         * Format: date-time
         * @description Absent while the session is paused.
         */
        at?: string;
      };
      /** @description The session rests until it is resumed. */
      paused?: boolean;
      /** @description Whatever would wake the session resumes it. */
      autoResume?: boolean;
      /**
       * Format: date-time
       * @description When maxLifetime, maxAsleep or the deadline will close the session, if nothing else happens.
       */
      closesAt?: string;
      /** @description Why the session will suspend at its next quiet moment, to wake on another node. For people; do not parse it. */
      moving?: string;
      /** @description How far a snapshot is with being taken or restored. It is renewed every 2 s. */
      transfer?: {
        /** @description The bytes go into the workspace. */
        restoring?: boolean;
        bytes: number;
        /** @description Absent while it is not known. */
        total?: number;
      };
      /** @description A suspend or close that waits for work to end, and holds up every event behind it. */
      waitingFor?: {
        type: string;
        source: string;
        id: string;
        /** @description The oldest few of what it waits for. */
        work: {
          type: string;
          source: string;
          id: string;
          /** @description The start of a command's text. */
          command?: string;
          /** Format: date-time */
          startedAt: string;
        }[];
        /** @description How much else it waits for. */
        more?: number;
      };
      /**
       * Format: date-time
       * @description When the session came into its state.
       */
      changedAt: string;
      /** @description The time with a pod and not dozing, from openedAt to changedAt. */
      awake: string & components["schemas"]["Duration"];
      /** @description The time dozing, from openedAt to changedAt. Absent if there was none. */
      dozed?: string & components["schemas"]["Duration"];
      /** @description The time suspended, from openedAt to changedAt. */
      asleep: string & components["schemas"]["Duration"];
      /** @description The workspace lasts only as long as the pod. */
      ephemeral?: boolean;
      /** @description The name of the sandbox's Service in the cluster's DNS. */
      hostname?: string;
      /** @description Those that are pending, soonest first. */
      alarms?: components["schemas"]["Alarm"][];
    };
    /** @description An entry in the tenant's JetStream object store, LULLWAKE_OBJ_<tenant>. */
    StoredObject: {
      name: string;
      size: number;
      sha256?: string;
      /** @description In place of sha256, and faster. A result has it only for Lullwake's own client. */
      xxh64?: string;
    } | null;
    /** @description The size of a terminal, in characters. */
    TerminalSize: {
      rows: number;
      cols: number;
    } | null;
    /** @description What sessions have used in a period. */
    Usage: {
      tenant: string;
      /** Format: date-time */
      from: string;
      /** Format: date-time */
      to: string;
      /** @description What gets a row: each session (the default), the tenant, each value of one label, or each label, in which case a session counts in several. */
      by: string;
      step?: string;
      /**
       * Format: date-time
       * @description Set if the period begins before it. Earlier usage may have been deleted.
       */
      keptSince?: string;
      /** @description What the tenant has in the snapshot store now. Absent if only a session or a label is counted. */
      heldBytes?: number;
      total: components["schemas"]["Amounts"];
      /** @description In the order of their session, label, value and start. None is all zero. */
      rows: components["schemas"]["UsageRow"][];
    };
    /** @description What one group of sessions has used in the period, or in one step of it. */
    UsageRow: {
      /** @description Set if it is by session. */
      session?: string;
      /** @description Set if it is by label, except for the sessions that lacked it or had none. */
      label?: string;
      /** @description That label's, unless it is empty. */
      value?: string;
      /**
       * Format: date-time
       * @description When its step begins.
       */
      start?: string;
      /** @description Time in the states starting, resuming, running, idle and suspending. */
      awakeSeconds: number;
      /** @description Time in the state dozing. */
      dozingSeconds: number;
      /** @description Each exec, code.run and turn that was handed to a sandbox and not rejected. */
      commands: number;
      /** @description What snapshots, a sleeper's too, added to their store, after deduplication and compression. */
      storedBytes: number;
    };
  };
  responses: never;
  parameters: never;
  requestBodies: never;
  headers: never;
  pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
