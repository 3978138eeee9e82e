package client_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func Example() {
	c, err := client.Connect(os.Getenv("LULLWAKE_NATS_URL"), "default")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	result, err := c.Session("demo").Run(context.Background(), "echo hi")
	if err != nil {
		log.Fatal(err)
	}
	if err := result.Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Print(*result.Stdout)
}

// The session's profile must have a harness.
func ExampleSession_Prompt() {
	c, err := client.Connect(os.Getenv("LULLWAKE_NATS_URL"), "default")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	result, err := c.Session("demo").Prompt(context.Background(), "fix the failing test")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outcome, result.ReplyText())
}

// Work is named by its source and id, so another process can return to it.
func ExampleSession_Attach() {
	ctx := context.Background()
	c, err := client.Connect(os.Getenv("LULLWAKE_NATS_URL"), "default")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	session := c.Session("demo")

	work, err := session.Start(ctx, &events.Exec{Command: events.Command{Line: "echo one two"}, Background: true})
	if err != nil {
		log.Fatal(err)
	}
	work.Close()

	out := client.Output{Stdout: os.Stdout, StdoutOffset: int64(len("one "))}
	result, err := session.Attach(work.Source(), work.ID()).Stream(ctx, out)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outcome)
}

func ExampleSession_WriteFile() {
	ctx := context.Background()
	c, err := client.Connect(os.Getenv("LULLWAKE_NATS_URL"), "default")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	session := c.Session("demo")

	if err := session.WriteFile(ctx, events.FileWrite{Path: "notes/todo.txt"}, strings.NewReader("sleep\n")); err != nil {
		log.Fatal(err)
	}
	edited, err := session.Do(ctx, &events.FileEdit{Path: "notes/todo.txt", Old: "sleep", New: "wake"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(edited.Outcome)

	file, err := session.ReadFile(ctx, events.FileRead{Path: "notes/todo.txt"})
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	if _, err := io.Copy(os.Stdout, file); err != nil {
		log.Print(err)
	}
}
