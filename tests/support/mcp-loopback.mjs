/** Preloaded into the official server, which would listen on every interface. Tells the parent its port. */
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ready) {
  this.once("listening", () => process.send({ port: this.address().port }));
  this.on("request", (request, response) => {
    const { writeHead } = response;
    response.writeHead = (...parts) => {
      setImmediate(() => process.send({ answering: request.method }));
      return writeHead.apply(response, parts);
    };
  });
  return listen.call(this, Number(port), "127.0.0.1", ready);
};
