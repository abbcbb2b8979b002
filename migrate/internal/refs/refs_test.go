package refs

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// catalogOf reads "table(key column ...)" with 32-bit columns; a key of - is none.
func catalogOf(text string) *schema.Catalog {
	c := new(schema.Catalog)
	for definition := range strings.SplitSeq(strings.TrimSuffix(text, ")"), ") ") {
		name, columns, _ := strings.Cut(definition, "(")
		t := &schema.Table{Name: schema.Name{Table: name}}
		for i, name := range strings.Fields(columns) {
			column := &schema.Column{Table: t, Name: name}
			column.SetInteger(32, false)
			if i == 0 && name != "-" {
				t.PrimaryKey = []string{name}
			}
			t.Columns = append(t.Columns, column)
		}
		c.Add(t)
	}
	return c
}

func TestNamingHabits(t *testing.T) {
	agreeing, foreign := Sample{Values: 20, Found: 19}, Sample{Values: 9, Above: 9}
	for _, c := range []struct {
		schema string // the first table is migrated
		sample Sample
		want   string
	}{
		{"orders(id) x(- order_id orderId OrderID orderid id_order fk_order orders_id order_id_2 border_id order_total)", Sample{},
			"x.order_id x.orderId x.OrderID x.orderid x.id_order x.fk_order x.orders_id x.order_id_2"},
		{"categories(id parent_id) x(- category_id main_category_id)", Sample{}, "categories.parent_id x.category_id x.main_category_id"},
		{"people(id) x(- person_id)", Sample{}, "x.person_id"},
		{"addresses(id) x(- billing_address_id)", Sample{}, "x.billing_address_id"},
		{"OrderItems(Id) x(- OrderItemId order_item_id orderitem_id item_id)", Sample{}, "x.OrderItemId x.order_item_id x.orderitem_id x.item_id"},
		{"oms_order(id) oms_order_item(id order_id) sms_coupon_history(id order_id)", Sample{}, "oms_order_item.order_id sms_coupon_history.order_id"},
		{"order_info(id) order_detail(id order_id)", Sample{}, "order_detail.order_id"},
		{"orders_07(id) items_07(id order_id)", Sample{}, "items_07.order_id"},
		{"cms_help_category(id) cms_help(id category_id) cms_topic_category(id) cms_topic(id category_id)", Sample{}, "cms_help.category_id"},
		{"orders(id) work_orders(id) x(- work_order_id order_id)", Sample{}, "x.order_id"},
		{"work_orders(id) orders(id) work_order_lines(- order_id) x(- order_id)", Sample{}, "work_order_lines.order_id"},
		{"employees(emp_no) salaries(- emp_no) employee_photos(emp_no)", Sample{}, "salaries.emp_no employee_photos.emp_no"},
		{"customers(customerNumber) payments(- customerNumber)", Sample{}, "payments.customerNumber"},
		{"film(film_id) film_text(film_id)", Sample{}, "film_text.film_id"},
		{"film_text(film_id) film(film_id) x(- film_id)", Sample{}, ""},
		{"wp_posts(ID post_parent) wp_comments(comment_ID comment_post_ID)", agreeing, "wp_posts.post_parent wp_comments.comment_post_ID"},
		{"users(id) posts(id created_by author_id uid views sort_by)", Sample{}, "posts.created_by posts.author_id posts.uid"},
		{"订单(id) 明细(- 订单id 订单_id 订单编号)", Sample{}, "明细.订单id 明细.订单_id 明细.订单编号"},
		{"orders(id) x(- order order_no vendor_order_id order_id)", Sample{}, "x.vendor_order_id x.order_id"},
		{"orders(id) x(- order order_no vendor_order_id order_id)", agreeing, "x.order x.order_no x.vendor_order_id x.order_id"},
		{"orders(id order_no) x(- order)", Sample{Values: 3, Found: 3}, ""},
		{"orders(id order_no)", agreeing, ""},
		{"orders(id) x(- sort_order display_order)", agreeing, ""},
		{"customers(id) x(- customer)", Sample{Values: 2, Found: 2}, "x.customer"},
		{"customers(id) x(- customer)", Sample{Values: 9, Found: 5}, ""},
		{"page(page_id page_len) revision(rev_id rev_page) book(id last_page)", Sample{}, "revision.rev_page"},
		{"orders(id) x(- order order_no vendor_order_id order_id)", foreign, "x.order_id"},
		{"issues(id) x(- issue_from_id issue_to_id issue_id_old issue_id_type issue_type_id)", Sample{}, "x.issue_from_id x.issue_to_id x.issue_id_old"},
		{"users(id) x(- assigned_to_id post_author creator u)", agreeing, "x.assigned_to_id x.post_author x.creator"},
		{"users(id) x(- post_author)", Sample{Values: 9, Found: 1}, ""},
		{"oc_order_total(id) oc_order(id total)", agreeing, ""},
		{"statuses(id) x(- status status_id)", agreeing, "x.status_id"},
		{"order_gewicht(id) order(id gewicht)", agreeing, ""},
		{"oc_customer(id) oc_order(id customer)", agreeing, "oc_order.customer"},
		{"vals(id) x(- valid)", Sample{}, ""},
		{"orders(id a b) orders_aud(- id rev) orders_bak_2024(id a b) order_logs(id a) order_types(id a b)", Sample{}, "orders_aud.id orders_bak_2024.id"},
		{"shop_order(id a) shop_historicalorder(history_id id a)", Sample{}, "shop_historicalorder.id"},
		{"work_orders(id a) orders_archive(id a)", Sample{}, ""},
	} {
		catalog := catalogOf(c.schema)
		f := NewFinder(catalog, func(context.Context, *schema.Column, *schema.Column) (Sample, error) { return c.sample, nil })
		found, err := f.Find(t.Context(), KeyOf(catalog.Tables[0]), Given{})
		require.NoError(t, err)
		var got []string
		for _, r := range found {
			if r.Holds {
				got = append(got, r.Column.String())
			}
		}
		assert.Equal(t, c.want, strings.Join(got, " "), c.schema)
	}
}

func FuzzStem(f *testing.F) {
	for _, name := range []string{"order_id", "HTTPRequestIDs", "订单编号", "_", "id_2"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		words, _ := stem(name)
		assert.Contains(t, strings.Join(split(name), ""), strings.Join(words, ""))
	})
}
