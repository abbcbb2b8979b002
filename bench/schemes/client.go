package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

const leafRoute = "/api/snowflake/get/key"

// client asks for one ID at a time, over a connection that it keeps.
type client struct {
	ask   func() error
	close func()
}

func httpClient(address string) (client, error) {
	c := &http.Client{Transport: &http.Transport{}}
	return client{func() error { return ask(c, address) }, c.CloseIdleConnections}, nil
}

func ask(client *http.Client, address string) error {
	response, err := client.Get("http://" + address + leafRoute)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return err
}

// leanClient does as little as wrk does. net/http's client costs more than the
// server beside it, and takes a shorter path for an answer without a body.
func leanClient(address string) (client, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return client{}, err
	}
	const format = "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"
	request, answers := fmt.Appendf(nil, format, leafRoute, address), bufio.NewReader(conn)
	return client{func() error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		return skipAnswer(answers)
	}, func() { _ = conn.Close() }}, nil
}

func skipAnswer(answers *bufio.Reader) error {
	line, err := answers.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte("HTTP/1.1 200 ")) {
		return errors.New(string(line))
	}
	length := 0
	for err == nil && len(line) > len("\r\n") {
		if text, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(text))) // a wrong one garbles the next answer
		}
		line, err = answers.ReadSlice('\n')
	}
	if err == nil {
		_, err = answers.Discard(length)
	}
	return err
}
