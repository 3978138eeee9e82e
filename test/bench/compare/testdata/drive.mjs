import { createInterface } from "node:readline";

// drive answers each line of [times, name, ...arguments] with how long each call took.
export async function drive(driver) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [times, name, ...args] = JSON.parse(line);
    const took = [];
    while (took.length < times) {
      const began = performance.now();
      await driver[name](...args);
      took.push(performance.now() - began);
    }
    console.log(JSON.stringify(took));
  }
}
