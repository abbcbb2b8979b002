package compat

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/humatest"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
)

func TestHumaBindsIDsExactly(t *testing.T) {
	type listedID struct{ gormflake.SnowflakeID } // huma parses a list of an integer type as numbers
	type body struct {
		ID     gormflake.SnowflakeID   `json:"id"`
		Parent *gormflake.SnowflakeID  `json:"parent,omitempty"`
		Seen   []gormflake.SnowflakeID `json:"seen,omitempty"`
	}
	type request struct {
		Path   gormflake.SnowflakeID `path:"id"`
		Query  gormflake.SnowflakeID `query:"after"`
		From   gormflake.SnowflakeID `query:"from" default:"7"`
		Header gormflake.SnowflakeID `header:"Customer"`
		List   []listedID            `query:"with"`
		Body   body
	}
	type response struct{ Body body }
	_, api := humatest.New(t)
	huma.Post(api, "/orders/{id}", func(_ context.Context, in *request) (*response, error) {
		in.Body.Seen = append(in.Body.Seen, in.Path, in.Query, in.From, in.Header)
		for _, id := range in.List {
			in.Body.Seen = append(in.Body.Seen, id.SnowflakeID)
		}
		return &response{in.Body}, nil
	})
	post := func(target, body string, status int) string {
		reply := api.Post(withID(target), withID("Customer: $ID"), "Content-Type: application/json",
			strings.NewReader(withID(body)))
		require.Equal(t, status, reply.Code, reply.Body.String())
		return reply.Body.String()
	}
	require.JSONEq(t, withID(`{"id":"$ID","parent":"$ID","seen":["2","$ID","$ID","7","$ID","$ID","1"]}`),
		post("/orders/$ID?after=$ID&with=$ID,1", `{"id":"$ID","parent":"$ID","seen":["2"]}`, http.StatusOK))
	require.JSONEq(t, withID(`{"id":"1","seen":["1","0","7","$ID"]}`), post("/orders/1", `{"id":"1"}`, http.StatusOK))

	const refused, valid = http.StatusUnprocessableEntity, `{"id":"1"}`
	for _, target := range []string{"/orders/8.4e17", "/orders/1?after=8.4e17", "/orders/1?with=8.4e17"} {
		require.Contains(t, post(target, valid, refused), "floating-point", target)
	}
	require.Contains(t, post("/orders/1", `{"id":"8.4e17"}`, refused), "floating-point")
	require.Contains(t, post("/orders/1", `{"id":$ID}`, refused), "expected string")

	parameters := api.OpenAPI().Paths["/orders/{id}"].Post.Parameters
	properties := api.OpenAPI().Components.Schemas.Map()["Body"].Properties
	for _, schema := range []*huma.Schema{
		parameters[0].Schema, parameters[1].Schema, parameters[3].Schema, parameters[4].Schema.Items,
		properties["id"], properties["parent"], properties["seen"].Items,
	} {
		require.Equal(t, huma.TypeString, schema.Type)
	}
}
