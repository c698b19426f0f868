import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";

/** Passes connections on to the server, and breaks each once it has carried `bytes` towards it. */
export async function relay(bytes = Infinity) {
  const [host, port] = process.env.EQUIQUANT_SERVER!.split(":");
  const sockets = new Set<Socket>();
  const counts = { connections: 0, sent: 0, received: 0 };
  const listener = createServer((near) => {
    const far = connect(Number(port), host);
    const cut = () => [near, far].forEach((socket) => socket.destroy());
    counts.connections++;
    for (const socket of [near, far]) sockets.add(socket.setNoDelay().on("error", cut).on("close", cut));
    near.pipe(far).pipe(near);
    far.on("data", (data) => (counts.received += data.length));
    near.on("data", (data) => {
      counts.sent += data.length;
      if (near.bytesRead > bytes) cut();
    });
  });
  await once(listener.listen(0, "127.0.0.1").unref(), "listening");
  return {
    address: `127.0.0.1:${(listener.address() as AddressInfo).port}`,
    counts,
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    close() {
      listener.close();
      this.cut();
    },
  };
}
