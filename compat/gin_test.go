package compat

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
)

func TestGinBindsIDsExactly(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/orders/:id", func(c *gin.Context) {
		var request struct {
			Path  gormflake.SnowflakeID   `json:"path" uri:"id"`
			Query *gormflake.SnowflakeID  `json:"query" form:"after"`
			List  []gormflake.SnowflakeID `json:"list" form:"with"`
			Body  gormflake.SnowflakeID   `json:"body"`
		}
		err := errors.Join(c.ShouldBindUri(&request), c.ShouldBindQuery(&request), c.ShouldBindJSON(&request))
		if err != nil {
			c.String(http.StatusBadRequest, "%v", err)
			return
		}
		c.JSON(http.StatusOK, request)
	})
	post := func(target, body string) string {
		const id = "847230500160961395"
		reply := httptest.NewRecorder()
		target, body = strings.ReplaceAll(target, "ID", id), strings.ReplaceAll(body, "ID", id)
		router.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, target, strings.NewReader(body)))
		return strings.ReplaceAll(reply.Body.String(), id, "ID")
	}
	require.JSONEq(t, `{"path":"ID","query":"ID","list":["ID","1"],"body":"ID"}`,
		post("/orders/ID?after=ID&with=ID&with=1", `{"body":ID}`))
	require.JSONEq(t, `{"path":"ID","query":"0","list":null,"body":"ID"}`, post("/orders/ID?after=", `{"body":"ID"}`))
	for target, body := range map[string]string{
		"/orders/8.4e17": "{}", "/orders/1?after=8.4e17": "{}", "/orders/1?with=8.4e17": "{}",
		"/orders/1": `{"body":8.4e17}`,
	} {
		require.Contains(t, post(target, body), "floating-point", target)
	}
}
