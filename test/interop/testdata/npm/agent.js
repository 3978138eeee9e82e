// An HTTP harness that reads and sends events with the cloudevents package alone.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { CloudEvent, HTTP, Mode, emitterFor, httpTransport } from "cloudevents";

const sink = httpTransport(process.env.K_SINK);

createServer(async (request, response) => {
  const turn = HTTP.toEvent({ headers: request.headers, body: await text(request) });
  response.writeHead(202).end();

  const variants = {
    object: { data: turn.data },
    text: { data: turn.data.say, datacontenttype: "text/plain" },
    bytes: { data: new Uint8Array([255, 0]), datacontenttype: "application/octet-stream" },
  };
  for (const mode of [Mode.BINARY, Mode.STRUCTURED]) {
    const emit = emitterFor(sink, { mode });
    for (const [name, attributes] of Object.entries(variants)) {
      const { body } = await emit(new CloudEvent({ id: `${mode}-${name}`, source: "/npm", type: "org.example.note", attempt: 2, ...attributes }));
      if (body) throw new Error(`${mode} ${name}: ${body}`);
    }
  }
  await emitterFor(sink)(new CloudEvent({ source: "/npm", type: "dev.lullwake.turn.done", causationid: turn.id, data: { heard: turn.type } }));
}).listen(process.env.PORT, "127.0.0.1");
