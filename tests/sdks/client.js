// usage: node client.js CALL URL [COUNT [PER_SECOND]]
// Makes calls with one SDK, which keeps its default retries, and prints how each ended as JSON.
// With an empty URL, the SDK takes its own from the environment.
/* eslint-env node */
"use strict";

const {execFile} = require("node:child_process");
const {setTimeout: sleep} = require("node:timers/promises");
const {promisify} = require("node:util");

const apiKey = "dummy";
const prompt = {model: "m", max_tokens: 9, messages: [{role: "user", content: "Hi"}]};

function openai(url) {
  const {OpenAI} = require("openai");
  return new OpenAI({apiKey, baseURL: url ? `${url}/v1` : process.env.OPENAI_BASE_URL});
}

function anthropic(url) {
  const {Anthropic} = require("@anthropic-ai/sdk");
  return new Anthropic({apiKey, baseURL: url || process.env.ANTHROPIC_BASE_URL});
}

// Each takes the URL, and returns a function that makes one call and resolves to its text.
const calls = {
  openai(url) {
    const {chat} = openai(url);
    return async () => (await chat.completions.create(prompt)).choices[0].message.content;
  },
  "openai-stream"(url) {
    const {responses} = openai(url);
    return async () => {
      let text = "";
      for await (const event of await responses.create({model: "m", input: "Hi", stream: true})) {
        text += event.delta || "";
      }
      return text;
    };
  },
  "openai-batch"(url) {
    const {batches} = openai(url);
    return async () => (await batches.create({input_file_id: "file-1"})).id;
  },
  anthropic(url) {
    const {messages} = anthropic(url);
    return async () => (await messages.create(prompt)).content[0].text;
  },
  "anthropic-stream"(url) {
    const {messages} = anthropic(url);
    return () => messages.stream(prompt).finalText();
  },
  stripe(url) {
    const {hostname: host, port} = new URL(url);
    const stripe = require("stripe")(apiKey, {host, port, protocol: "http", telemetry: false});
    return async () => (await stripe.customers.create({name: "A"})).name;
  },
  aws(endpoint) {
    const {S3Client, PutObjectCommand} = require("@aws-sdk/client-s3");
    const s3 = new S3Client({endpoint, forcePathStyle: true});
    const object = {Bucket: "bucket", Key: "a b/c+d", Body: "data"};
    return async () => JSON.parse((await s3.send(new PutObjectCommand(object))).ETag);
  },
  github(baseUrl) {
    const {retry} = require("@octokit/plugin-retry");
    const {throttling} = require("@octokit/plugin-throttling");
    const Octokit = require("@octokit/core").Octokit.plugin(retry, throttling);
    // The throttling plugin has no default. This allows as many retries as the other plugin.
    const onLimit = (wait, options, octokit, retries) => retries < 3;
    const throttle = {onRateLimit: onLimit, onSecondaryRateLimit: onLimit};
    const octokit = new Octokit({auth: apiKey, baseUrl, throttle});
    return async () => (await octokit.request("GET /repos/team/repo")).data.name;
  },
  git(url) {
    return async () => (await promisify(execFile)("git", ["ls-remote", `${url}/repo.git`])).stdout;
  },
};

async function outcome(call, delay) {
  await sleep(delay);
  const start = performance.now();
  const ending = await call().then(
    (text) => ({text}),
    (error) => ({error: error.constructor.name, message: error.message}));
  return {...ending, seconds: (performance.now() - start) / 1000};
}

async function main(name, url, count = 1, rate = 1) {
  const call = calls[name](url);
  const all = Array.from({length: count}, (_, index) => outcome(call, index * 1000 / rate));
  process.stdout.write(JSON.stringify(await Promise.all(all)), () => process.exit());
}

main(...process.argv.slice(2));
