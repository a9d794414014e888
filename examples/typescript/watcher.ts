// A watcher whose cluster is a JSON file. It registers the file's Services
// through Sync, reads the instances back through Inspect, and exits.
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";

import { fromJson, type JsonValue, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { createClient, type Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { Health, InspectService } from "./gen/rollcall/v1/inspect_pb.ts";
import { type ServiceUpdate, SnapshotChunkSchema, type SyncRequestSchema, SyncService } from "./gen/rollcall/v1/sync_pb.ts";

type Request = MessageInitShape<typeof SyncRequestSchema>;

const usage = "usage: node watcher.ts --cluster-id ID [--writer HOST:PORT] [--tls-ca FILE --tls-cert FILE --tls-key FILE] SERVICES.json";

/** Uses mutual TLS if it is given any file, and otherwise plaintext. */
function connect(writer: string, files: (string | undefined)[]): Transport {
  const [ca, cert, key] = files.map((file) => (file === undefined ? undefined : readFileSync(file)));
  const scheme = (ca ?? cert ?? key) ? "https" : "http";
  return createGrpcTransport({ baseUrl: `${scheme}://${writer}`, nodeOptions: { ca, cert, key }, defaultTimeoutMs: 30_000 });
}

async function readServices(file: string): Promise<ServiceUpdate[]> {
  const services = JSON.parse(new TextDecoder().decode(await readFile(file))) as JsonValue;
  // An empty snapshot removes every instance, so null must not pass for [].
  if (!Array.isArray(services)) throw new Error(`${file} must hold an array of Services`);
  return fromJson(SnapshotChunkSchema, { services }).services;
}

function hello(clusterId: string): Request {
  // Nothing renews the lease after this program ends, so it asks never to expire.
  const lease = { expireAfter: { seconds: 0n } };
  return { message: { case: "hello", value: { protocolVersion: 1, clusterId, clusterUid: `file-${clusterId}`, term: timestampNow(), lease } } };
}

function snapshot(services: ServiceUpdate[]): Request[] {
  const endpointCount = services.flatMap((service) => service.endpoints).length;
  return [
    { message: { case: "snapshotBegin", value: { sequence: 1n } } },
    ...services.map((service): Request => ({ message: { case: "snapshotChunk", value: { services: [service] } } })),
    { message: { case: "snapshotEnd", value: { serviceCount: services.length, endpointCount } } },
  ];
}

/** Makes the cluster's instances equal to the Services, and returns the rejections. */
async function sync(transport: Transport, clusterId: string, services: ServiceUpdate[]): Promise<string[]> {
  const welcome = Promise.withResolvers<void>();
  async function* requests(): AsyncIterable<Request> {
    yield hello(clusterId);
    await welcome.promise;
    yield* snapshot(services);
  }

  // Once the requests end, the writer commits them, acks and ends the stream.
  const rejections: string[] = [];
  let acked = false;
  for await (const { message } of createClient(SyncService, transport).sync(requests())) {
    if (message.case === "welcome") welcome.resolve();
    if (message.case === "rejection") rejections.push(`${message.value.service}: ${message.value.message}`);
    if (message.case === "ack") acked = true;
  }
  if (!acked) throw new Error("the stream ended without an ack");
  return rejections;
}

async function printInstances(transport: Transport, clusterId: string): Promise<void> {
  const inspect = createClient(InspectService, transport);
  let pageToken = "";
  do {
    const page = await inspect.listInstances({ clusterId, pageToken });
    for (const { consulName, address, port, health } of page.instances) {
      console.log(consulName, `${address}:${port}`, health === Health.PASSING ? "passing" : "failing");
    }
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}

async function main(): Promise<void> {
  const text = { type: "string" } as const;
  const { values: flags, positionals } = parseArgs({
    options: { writer: { ...text, default: "127.0.0.1:7400" }, "cluster-id": text, "tls-ca": text, "tls-cert": text, "tls-key": text },
    allowPositionals: true,
  });
  const clusterId = flags["cluster-id"];
  if (clusterId === undefined || positionals.length !== 1) throw new Error(usage);

  const transport = connect(flags.writer, [flags["tls-ca"], flags["tls-cert"], flags["tls-key"]]);
  const rejections = await sync(transport, clusterId, await readServices(positionals[0]));
  await printInstances(transport, clusterId);
  if (rejections.length > 0) throw new Error(`rejected:\n${rejections.join("\n")}`);
}

try {
  await main();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
