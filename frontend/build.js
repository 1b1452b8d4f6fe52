// Writes the files that ship in the wheel. With --check, only says whether they are up to date.
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const target = "../src/rotonda/studio/static";
const bundled = ["preact", "@dagrejs/dagre", "@dagrejs/graphlib", "eventsource-parser"];

const { outputFiles } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "studio" },
    { in: "src/styles/index.css", out: "studio" },
  ],
  outdir: target,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome111", "firefox121", "safari16.4"],
  legalComments: "none",
  banner: { js: "/*! The libraries in this file, and their licences, are in LICENSES.txt beside it. */" },
  write: false,
});

const read = (path) => readFileSync(path, "utf8");
const files = {
  ...Object.fromEntries(outputFiles.map((file) => [basename(file.path), file.text])),
  "icon.svg": read("src/icon.svg"),
  "LICENSES.txt": bundled.map((name) => `${name}\n\n${read(`node_modules/${name}/LICENSE`)}`).join("\n\n"),
};

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) writeFileSync(`${target}/${name}`, text);
  else if (read(`${target}/${name}`) !== text) throw new Error(`${name} is out of date. Run: npm run build`);
}
