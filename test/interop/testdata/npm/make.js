// Prints, as JSON, the messages that the cloudevents package makes for a range of events.
// The package has no NATS binding; its HTTP one has the same headers and bodies.
import { CloudEvent, HTTP } from "cloudevents";

const [command, traceparent] = process.argv.slice(2);
const data = { command };
const bytes = Buffer.from(JSON.stringify(data));

const variants = {
  object: { data },
  buffer: { data: bytes },
  base64: { data_base64: bytes.toString("base64"), datacontenttype: "application/json" },
  "+json": { data, datacontenttype: "application/vnd.acme+json; charset=utf-8" },
  extensions: { data, subject: "a b", attempt: 2, urgent: true, expirytime: new Date(Date.now() + 3600e3).toISOString() },
};
const modes = {
  structured: HTTP.structured,
  binary: HTTP.binary,
  stringified: (event) => ({ headers: {}, body: JSON.stringify(event) }),
};

const messages = [];
for (const [variant, attributes] of Object.entries(variants)) {
  for (const [mode, write] of Object.entries(modes)) {
    const id = `${mode} ${variant} 100%`;
    const event = new CloudEvent({ id, source: "/npm", type: "dev.lullwake.exec", correlationid: "flow", traceparent, ...attributes });
    const { headers, body } = write(event);
    messages.push({
      id,
      headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [String(value)]])),
      body: Buffer.from(body).toString("base64"),
    });
  }
}
console.log(JSON.stringify(messages));
