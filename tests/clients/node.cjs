// node's pg, which gives no types for its parameters.

const assert = require("node:assert/strict");
const { Client } = require("pg");

async function check(client) {
  const text = `SELECT id, title, price, tags FROM books
                WHERE price > $1 AND title <> $2 AND published < $3::timestamp AND id = ANY($4)
                ORDER BY id LIMIT $5`;
  const values = [1.5, "x", new Date("2013-01-05T00:00:00Z"), [1, 2], 1];
  const dune = { id: 1, title: "Dune", price: "9.50", tags: ["sand", "two words"] };
  for (const name of [undefined, "named", "named"]) {
    assert.deepEqual((await client.query({ name, text, values })).rows, [dune]);
  }

  const insert = "INSERT INTO books (id, title, published) VALUES ($1, $2, $3)";
  assert.equal((await client.query(insert, [4, "Emma", null])).rowCount, 1);
  await assert.rejects(client.query(insert, ["four", "x", null]), { code: "22P02" });

  const [now, bytes] = [new Date(), Buffer.from([0, 255])];
  const echoed = await client.query("SELECT $1::timestamptz AS now, $2::bytea AS bytes", [now, bytes]);
  assert.deepEqual(echoed.rows, [{ now, bytes }]);

  const tables = await client.query("SELECT schemaname FROM pg_tables WHERE tablename = $1", ["books"]);
  assert.deepEqual(tables.rows, [{ schemaname: "public" }]);
}

const client = new Client();
client.connect().then(() => check(client)).finally(() => client.end());
