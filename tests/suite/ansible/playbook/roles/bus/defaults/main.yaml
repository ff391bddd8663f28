bus_group: shop
