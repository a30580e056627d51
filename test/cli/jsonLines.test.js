import { readJsonLines } from "#internal/cli/jsonLines.js"
import { describe, expect, it } from "vitest"

async function read(input, size = 1024) {
  const bytes = Buffer.from(input)
  const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
    bytes.subarray(i * size, (i + 1) * size)
  )
  const lines = []
  for await (const batch of readJsonLines(chunks)) lines.push(...batch)
  return lines
}

describe("JSON Lines", () => {
  it("reads a file with a byte-order mark, CRLF and blank lines, wherever its chunks end", async () => {
    const input = '\uFEFF{"a":"é😀\u2028"}\r\n\r\n  \t\n null \r\n\uFEFF[2]'
    for (let size = 1; size <= input.length; size++) {
      expect(await read(input, size)).toEqual([
        { number: 1, value: { a: "é😀\u2028" } },
        { number: 4, value: null },
        { number: 5, value: [2] }
      ])
    }
  })

  it.each([
    ["bad JSON", '1\n\n{"a":1,}\n', "line 3: it is not JSON"],
    ["a value spread over lines", '{\n"a": 1\n}', /line 1: .*Each line holds one whole JSON value/],
    ["Latin-1", Buffer.from('1\n"café"\n', "latin1"), "line 2: it is not UTF-8 text"],
    ["UTF-16", Buffer.from("\uFEFF1\n", "utf16le"), "line 1: it is not UTF-8 text"],
    ["an id that would be rounded", '{"id":9007199254740993}', "line 1: the number 9007199254740993 would be rounded"],
    ["an endless line", `1\n${"x".repeat(9 * 1024 * 1024)}`, "line 2: it is over 8 MiB long"]
  ])("names the line of %s", async (_, input, message) => {
    await expect(read(input)).rejects.toThrow(message)
  })

  it("takes long numbers that are exact, fractional or quoted", async () => {
    const [{ value }] = await read('[9007199254740991, 0.12345678901234567890, "\\"9007199254740993"]')
    expect(value).toEqual([Number.MAX_SAFE_INTEGER, 0.12345678901234568, '"9007199254740993'])
  })
})
