// Uses E2B's JavaScript SDK against lockgate-e2b. test_e2b_javascript.py runs it, and checks what it prints.
import { Sandbox } from "@e2b/code-interpreter";

const failureOf = (promise) => promise.then(() => null, (error) => error);

async function code(sandbox) {
  const streamed = [];
  await sandbox.runCode("x = 6; print('a')", { onStdout: (message) => streamed.push(message.line) });
  const product = await sandbox.runCode("str(x * 7)");
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  const [figure] = (await sandbox.runCode("import matplotlib.pyplot as p\np.bar(['a'], [2]); p.show()")).results;
  return {
    streamed,
    text: product.text,
    count: product.executionCount,
    error: (await sandbox.runCode("x", { context })).error.name,
    bash: (await sandbox.runCode("echo $A", { language: "bash", envs: { A: "b" } })).logs.stdout,
    chart: [figure.chart.type, figure.chart.elements[0].value],
  };
}

async function commands(sandbox) {
  const failure = await failureOf(sandbox.commands.run("echo no >&2; exit 3"));
  const reader = await sandbox.commands.run("head -n 1", { background: true, stdin: true });
  await sandbox.commands.sendStdin(reader.pid, "in\n");
  return {
    stdout: (await sandbox.commands.run("echo $A $PWD", { envs: { A: "a" }, cwd: "/tmp" })).stdout,
    failure: [failure.name, failure.exitCode, failure.stderr],
    background: (await reader.wait()).stdout,
  };
}

async function files({ files }) {
  await files.write("data/a.txt", "é");
  await files.rename("data/a.txt", "data/b.txt");
  return {
    text: await files.read("data/b.txt"),
    listed: (await files.list("data")).map((entry) => entry.path),
    exists: [await files.exists("data/b.txt"), await files.exists("data/a.txt")],
    made: [await files.makeDir("new"), await files.makeDir("new")],
    missing: (await failureOf(files.read("data/a.txt"))).name,
  };
}

async function kill(sandbox) {
  const endless = "import time\nprint('started')\ntime.sleep(280)";
  const failure = await failureOf(sandbox.runCode(endless, { onStdout: () => sandbox.kill() }));
  return { error: failure.name, running: await sandbox.isRunning() };
}

const sandbox = await Sandbox.create();
const seen = {};
for (const step of [code, commands, files, kill]) {
  seen[step.name] = await step(sandbox);
}
console.log(JSON.stringify(seen));
