package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/gormflake/gormflake/internal/failover"
	"github.com/gormflake/gormflake/internal/idtext"
)

// maxAnswer is far above the size of the largest batch.
const maxAnswer = 1 << 20

// fetch returns n IDs from the first server that has them. keys is empty, or has a shard key for each.
func (s *Source) fetch(ctx context.Context, n int, keys ...int64) (ids []int64, err error) {
	query := url.Values{"count": {strconv.Itoa(n)}}
	for _, key := range keys {
		query.Add("shard_key", strconv.FormatInt(key, 10))
	}
	err = s.servers.Try(ctx, func(ctx context.Context, server int) error {
		status, body, err := s.post(ctx, s.urls[server]+"?"+query.Encode())
		var failure *url.Error
		if errors.As(err, &failure) {
			return failure.Err // without the URL, which is named already
		}
		if err != nil {
			return err
		}
		var ordered bool
		if ids, ordered, err = readAnswer(status, body, n); err == nil {
			s.ordered.Store(ordered)
		}
		return err
	})
	return ids, err
}

// post asks with the one method that no cache answers.
func (s *Source) post(ctx context.Context, address string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return 0, nil, err
	}
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, body, err
}

func readAnswer(status int, body []byte, n int) (ids []int64, ordered bool, err error) {
	var answer struct {
		IDs     []string
		Ordered bool
		Error   string
	}
	err = json.Unmarshal(body, &answer)
	switch reason := cmp.Or(answer.Error, http.StatusText(status)); {
	case status >= http.StatusInternalServerError,
		status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return nil, false, fmt.Errorf("status %d: %.500s", status, reason)
	case status != http.StatusOK:
		return nil, false, failover.Refusef("status %d: %.500s", status, reason)
	case err != nil || len(answer.IDs) != n:
		return nil, false, failover.Refusef("its answer is not a list of %d IDs: is it `gormflake serve`?", n)
	}
	ids = make([]int64, n)
	for i, text := range answer.IDs {
		ids[i], err = idtext.Parse(text)
		if err != nil || ids[i] < 1 || i > 0 && ids[i] <= ids[i-1] {
			return nil, false, failover.Refusef("its answer has %.30q where a rising ID belongs", text)
		}
	}
	return ids, answer.Ordered, nil
}
