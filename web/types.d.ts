// The types that the modules share. `pb` has the JSON form of every API message, which `./lint` generates from the protos.

import type { DescMessage, MessageJsonType } from "@bufbuild/protobuf";
import type { ComponentChildren } from "preact";
import type { ApiClient } from "./api.js";
import * as generated from "./node_modules/.api/index.js";

type ServiceName = Extract<keyof typeof generated, `${string}Service`>;
type ServiceMethods<Service extends ServiceName> = (typeof generated)[Service]["method"];

/** One member for each RPC. */
type Rpc = {
  [Service in ServiceName]: {
    [Method in keyof ServiceMethods<Service> & string]: ServiceMethods<Service>[Method] extends {
      input: infer Input extends DescMessage;
      output: infer Output extends DescMessage;
    }
      ? { name: `${Service}/${Capitalize<Method>}`; request: MessageJsonType<Input>; response: MessageJsonType<Output> }
      : never;
  }[keyof ServiceMethods<Service> & string];
}[ServiceName];

type RpcByName = { [Member in Rpc as Member["name"]]: Member };

declare global {
  export import pb = generated;

  /** Such as `QueueService/GetQueue`. */
  type RpcName = keyof RpcByName;
  type RpcRequest<Name extends RpcName> = RpcByName[Name]["request"];
  type RpcResponse<Name extends RpcName> = RpcByName[Name]["response"];

  /** A numeric field of a response: 64-bit integers are strings, and 0 is omitted. */
  type Numeric = number | string | undefined;
  /** Anything that can be rendered. */
  type Content = ComponentChildren;
  /** The parameters of a route. */
  type Params = Record<string, string | undefined>;
  /** Loads a view's data and returns its content. It is called again for each update, so it has no side effects. */
  type View = (api: ApiClient, params: Params) => Promise<Content>;

  interface Column<Row> {
    title: string;
    renderCell: (row: Row) => Content;
    className?: string;
  }
}
