// Takes the place of `addon.cts` in a release, where each platform's addon is in a package of its own.

function open(): unknown {
  // A bundler lets the other platforms' packages be absent only inside `try`.
  try {
    switch (`${process.platform}-${process.arch}`) {
      case "darwin-arm64":
        return require("promptplan-darwin-arm64");
      case "darwin-x64":
        return require("promptplan-darwin-x64");
      case "linux-arm64":
        return require("promptplan-linux-arm64");
      case "linux-x64":
        return require("promptplan-linux-x64");
      case "win32-x64":
        return require("promptplan-win32-x64");
    }
  } catch (cause) {
    const [reason] = String(cause).split("\n");
    throw new Error(`${reason}. The addon is an optional dependency, and on Linux it needs glibc`, { cause });
  }
  throw new Error("no release has one for this platform, so pack the package from a checkout");
}

export = { open };
