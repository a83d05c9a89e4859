// Bundles `host.mjs`, in the working directory, with the setting that the manual gives.

import { promisify } from "node:util";
import webpack from "webpack";

const stats = await promisify(webpack)({
  mode: "production",
  target: "node20",
  entry: "./host.mjs",
  experiments: { outputModule: true },
  output: { module: true, filename: "webpack.mjs" },
  externals: /^promptplan(\/|$)/,
});
if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString("errors-warnings"));
