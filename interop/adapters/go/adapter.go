// Google's protobuf runtime for Go, as an adapter for `agui-wire parity` and `agui-wire bench`.
package main

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"log"
	"os"
	"time"

	"agui" // Generated from proto/ by the Makefile.

	"google.golang.org/protobuf/proto"
)

type request struct {
	ID     int      `json:"id"`
	Op     string   `json:"op"`
	Hex    string   `json:"hex"`
	Task   string   `json:"task"`
	Inputs []string `json:"inputs"`
	Passes int      `json:"passes"`
}

type reply map[string]any

// The Makefile sets this.
var version string

// Unknown fields would be written back as they came, which would hide a fault in the .proto files.
var reader = proto.UnmarshalOptions{DiscardUnknown: true}

func reencode(message []byte, writer proto.MarshalOptions) ([]byte, error) {
	var event agui.Event
	if err := reader.Unmarshal(message, &event); err != nil {
		return nil, err
	}
	return writer.Marshal(&event)
}

func timePasses(inputs []string, passes int) reply {
	messages := make([][]byte, len(inputs))
	for index, text := range inputs {
		messages[index] = fromHex(text)
	}
	seconds := make([]float64, passes)
	for pass := range seconds {
		start := time.Now()
		for _, message := range messages {
			if _, err := reencode(message, proto.MarshalOptions{}); err != nil {
				return reply{"refused": err.Error()}
			}
		}
		seconds[pass] = time.Since(start).Seconds()
	}
	return reply{"seconds": seconds}
}

func answer(asked request) reply {
	switch {
	case asked.Op == "hello":
		return reply{"name": "Go protobuf " + version, "supports": []string{"reencode", "time"}}
	case asked.Op == "reencode":
		// Go writes map entries in a random order unless it is told otherwise.
		message, err := reencode(fromHex(asked.Hex), proto.MarshalOptions{Deterministic: true})
		if err != nil {
			return reply{"refused": err.Error()}
		}
		return reply{"hex": hex.EncodeToString(message)}
	case asked.Op == "time" && asked.Task == "reencode":
		return timePasses(asked.Inputs, asked.Passes)
	}
	return reply{"unsupported": "an unknown operation"}
}

func fromHex(text string) []byte {
	bytes, err := hex.DecodeString(text)
	if err != nil {
		log.Fatal(err)
	}
	return bytes
}

func main() {
	// Unlike bufio.Scanner, a decoder has no limit on the length of a line.
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var asked request
		if err := requests.Decode(&asked); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		answered := answer(asked)
		answered["id"] = asked.ID
		if err := replies.Encode(answered); err != nil {
			log.Fatal(err)
		}
	}
}
