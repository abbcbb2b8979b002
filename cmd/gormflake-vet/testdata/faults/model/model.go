// Package model says nothing of snowflakes. Package app, which imports it, lists Order in WithModels.
package model

import (
	"database/sql"

	"gorm.io/gorm"
)

type Order struct {
	gorm.Model // want `Order.ID leaves in JSON as a plain number.*embed gormflake.Model`
	Total      int
	Notes      []Note `gorm:"foreignKey:About" json:"-"`
}

type Product struct {
	gorm.Model
	Stock int32
}

type Note struct {
	ID    uint
	About uint32 // want `Note.About refers to Order.ID, and has the type uint32`
}

type Payment struct {
	ID        uint
	OrderID   int32 // want `Payment.OrderID refers to Order.ID, and has the type int32`
	ProductID int32
	Refunds   Order
	RefundsID sql.NullInt32 // want `Payment.RefundsID refers to Order.ID`
}

// Review refers to an order under a name that does not say so. Entry refers to rows of several tables.
type (
	Review struct{ ID, Subject uint }
	Entry  struct{ ID, Target uint }
)

type Parcel struct {
	ID      uint
	OrderID uint `gorm:"type:int unsigned"` // want `has the tag type:int unsigned`
}

type Ticket struct {
	No int64 `gorm:"primaryKey;snowflake" json:"no"` // want `Ticket.No is tagged for JSON as a plain number`
}

func (Ticket) TableName() string { return "help_desk" }

// Invoice is named by -model.
type Invoice struct {
	ID int32 // want `Invoice.ID has the type int32`
}

type Base struct{ ID int64 }

func (b Base) Key() int64 { return b.ID }

type (
	Shipment struct{ Base }
	Carrier  struct{ Base }
)
