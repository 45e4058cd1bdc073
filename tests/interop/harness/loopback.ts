// Loaded with `node --import` into a server that would listen on every interface. It makes the server take
// a free loopback port, print its address, and end cleanly at SIGTERM, as `serve` expects.

import { type AddressInfo, Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (this: Server) {
  this.once("listening", () => console.error(`http://127.0.0.1:${(this.address() as AddressInfo).port}`));
  return listen.call(this, { host: "127.0.0.1", port: 0 });
};
process.on("SIGTERM", () => process.exit(0));
